#include "harness/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iomanip>

#include "harness/posix.hpp"
#include "harness/report.hpp"

namespace ttlstore::bench {
namespace {

// Mid-tones on a transparent background, which are legible in light and dark themes.
constexpr const char* text_color = "#768390";

struct Stroke {
  const char* color;
  const char* dashes;  // Distinguishes lines without color.
};

constexpr std::array strokes{Stroke{"#c9751a", "7 4"}, Stroke{"#b267d6", "2 3"},
                             Stroke{"#1f8fdb", "none"}};

constexpr std::size_t panels_per_row = 2;
constexpr double legend_height = 32;
constexpr double legend_entry_width = 150;
constexpr double footer_height = 22;
constexpr double panel_width = 370;
constexpr double panel_height = 230;

// The edges of the chart within its panel.
constexpr double chart_left = 48;
constexpr double chart_right = panel_width - 26;
constexpr double chart_top = 34;
constexpr double chart_bottom = panel_height - 30;

struct Point {
  double x;
  double y;
};

// Fits a panel's samples into the chart, between two grid lines.
class Scale {
 public:
  explicit Scale(const Plot::Panel& panel)
      : min_x_(panel.samples.front().x), max_x_(panel.samples.back().x) {
    for (const Plot::Sample& sample : panel.samples) {
      min_percent_ = std::min(min_percent_, static_cast<int>(std::ranges::min(sample.percents)));
      max_percent_ = std::max(max_percent_, static_cast<int>(std::ranges::max(sample.percents)));
    }
    min_percent_ = min_percent_ / grid_step * grid_step;
    max_percent_ = (max_percent_ / grid_step + 1) * grid_step;
  }

  [[nodiscard]] std::vector<int> get_grid_lines() const {
    std::vector<int> percents;
    for (int percent = min_percent_; percent <= max_percent_; percent += grid_step) {
      percents.push_back(percent);
    }
    return percents;
  }

  [[nodiscard]] double map_x(double value) const {
    const double fraction =
        min_x_ == max_x_ ? 0.5 : std::log(value / min_x_) / std::log(max_x_ / min_x_);
    return std::lerp(chart_left, chart_right, fraction);
  }

  [[nodiscard]] double map_y(double percent) const {
    return std::lerp(chart_bottom, chart_top,
                     (percent - min_percent_) / (max_percent_ - min_percent_));
  }

 private:
  static constexpr int grid_step = 10;

  double min_x_;
  double max_x_;
  int min_percent_ = 100;
  int max_percent_ = 0;
};

std::string escape_xml(const std::string& text) {
  std::string escaped;
  for (const char character : text) {
    escaped += character == '&' ? "&amp;" : character == '<' ? "&lt;" : std::string(1, character);
  }
  return escaped;
}

void draw_text(std::ostream& svg, Point position, const char* anchor, const std::string& text,
               const char* weight = "normal") {
  svg << "<text x='" << position.x << "' y='" << position.y << "' text-anchor='" << anchor
      << "' font-weight='" << weight << "'>" << escape_xml(text) << "</text>\n";
}

void draw_line(std::ostream& svg, const std::vector<Point>& points, const Stroke& stroke) {
  svg << "<polyline fill='none' stroke-width='2' stroke='" << stroke.color << "' stroke-dasharray='"
      << stroke.dashes << "' points='";
  for (const Point& point : points) svg << ' ' << point.x << ',' << point.y;
  svg << "'/>\n";
}

void draw_grid_line(std::ostream& svg, Point from, Point to) {
  svg << "<path stroke='" << text_color << "' opacity='0.3' d='M" << from.x << ' ' << from.y << 'L'
      << to.x << ' ' << to.y << "'/>\n";
}

void draw_legend(std::ostream& svg, const std::vector<std::string>& names, double width) {
  double left = (width - legend_entry_width * static_cast<double>(names.size())) / 2;
  for (std::size_t line = 0; line < names.size(); ++line, left += legend_entry_width) {
    draw_line(svg, {{left, 16}, {left + 29, 16}}, strokes.at(line));
    draw_text(svg, {left + 36, 20}, "start", names[line]);
  }
}

void draw_panel(std::ostream& svg, const Plot::Panel& panel, std::size_t lines) {
  const Scale scale(panel);
  draw_text(svg, {chart_left, chart_top - 12}, "start", panel.title, "bold");
  for (const int percent : scale.get_grid_lines()) {
    draw_grid_line(svg, {chart_left, scale.map_y(percent)}, {chart_right, scale.map_y(percent)});
    draw_text(svg, {chart_left - 8, scale.map_y(percent) + 4}, "end",
              std::to_string(percent) + '%');
  }
  for (const Plot::Sample& sample : panel.samples) {
    draw_text(svg, {scale.map_x(sample.x), chart_bottom + 19}, "middle", format_number(sample.x));
  }
  for (std::size_t line = 0; line < lines; ++line) {
    std::vector<Point> points;
    for (const Plot::Sample& sample : panel.samples) {
      points.push_back({scale.map_x(sample.x), scale.map_y(sample.percents[line])});
      svg << "<circle r='2.5' fill='" << strokes.at(line).color << "' cx='" << points.back().x
          << "' cy='" << points.back().y << "'/>\n";
    }
    draw_line(svg, points, strokes.at(line));
  }
}

Point get_panel_origin(std::size_t index) {
  const std::size_t row = index / panels_per_row;
  return {panel_width * static_cast<double>(index % panels_per_row),
          legend_height + panel_height * static_cast<double>(row)};
}

struct Mark {
  const char* color;
  const char* outline;  // A path, relative to the mark's center.
};

constexpr std::array marks{Mark{"#1f8fdb", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"},
                           Mark{"#c9751a", "m-4-4h8v8h-8z"},
                           Mark{"#b267d6", "m0-5l5 9h-10z"},
                           Mark{"#3a9e57", "m0-6l5 6l-5 6l-5-6z"},
                           Mark{"#d9566b", "m0 5l5-9h-10z"},
                           Mark{text_color, "m-1.5-6h3v12h-3z"},
                           Mark{"#1f8fdb", "m-6-1.5h12v3h-12z"}};

void draw_mark(std::ostream& svg, Point position, std::size_t index) {
  svg << "<path fill='" << marks.at(index).color << "' d='M" << position.x << ' ' << position.y
      << marks.at(index).outline << "'/>\n";
}

// The powers of ten that enclose all values.
std::pair<int, int> get_decade_range(const DotPlot& plot) {
  std::vector<int> powers;
  for (const DotPlot::ResultRow& line : plot.lines) {
    for (const std::optional<double>& value : line.values) {
      if (value) powers.push_back(static_cast<int>(std::floor(std::log10(*value))));
    }
  }
  return {std::ranges::min(powers), std::ranges::max(powers) + 1};
}

constexpr double plot_width = panel_width * panels_per_row;

template <class Draw>
void write_document(const std::filesystem::path& file, double height, const std::string& caption,
                    Draw draw) {
  std::ofstream svg(file);
  svg << std::fixed << std::setprecision(1);
  svg << "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='" << plot_width << "' height='"
      << height << "' viewBox='0 0 " << plot_width << ' ' << height
      << "' font-family='sans-serif' font-size='13' fill='" << text_color << "'>\n"
      << "<title>" << escape_xml(caption) << "</title>\n";
  draw(svg);
  draw_text(svg, {plot_width / 2, height - 8}, "middle", caption);
  svg << "</svg>\n";
  svg.close();
  if (!svg) throw_errno("write " + file.string());
}

}  // namespace

void write_svg(const Plot& plot, const std::filesystem::path& file) {
  const double height = get_panel_origin(plot.panels.size() - 1).y + panel_height + footer_height;
  write_document(file, height, plot.caption, [&](std::ostream& svg) {
    draw_legend(svg, plot.line_names, plot_width);
    for (std::size_t index = 0; index < plot.panels.size(); ++index) {
      const Point corner = get_panel_origin(index);
      svg << "<g transform='translate(" << corner.x << ' ' << corner.y << ")'>\n";
      draw_panel(svg, plot.panels[index], plot.line_names.size());
      svg << "</g>\n";
    }
  });
}

void write_svg(const DotPlot& plot, const std::filesystem::path& file) {
  constexpr double line_height = 20;
  constexpr double left = 210;
  constexpr double right = plot_width - 36;
  const double bottom = legend_height + line_height * static_cast<double>(plot.lines.size());
  const std::pair<int, int> decades = get_decade_range(plot);
  const auto map_x = [&](double power) {
    return std::lerp(left, right, (power - decades.first) / (decades.second - decades.first));
  };
  write_document(file, bottom + line_height + footer_height, plot.caption, [&](std::ostream& svg) {
    for (std::size_t mark = 0; mark < plot.mark_names.size(); ++mark) {
      const double x =
          12 + plot_width * static_cast<double>(mark) / static_cast<double>(plot.mark_names.size());
      draw_mark(svg, {x, 14}, mark);
      draw_text(svg, {x + 10, 18}, "start", plot.mark_names[mark]);
    }
    for (int power = decades.first; power <= decades.second; ++power) {
      draw_grid_line(svg, {map_x(power), legend_height}, {map_x(power), bottom});
      draw_text(svg, {map_x(power), bottom + 15}, "middle",
                format_number(std::pow(10, power), std::max(0, -power)));
    }
    double y = legend_height + line_height / 2;
    for (const DotPlot::ResultRow& line : plot.lines) {
      draw_text(svg, {left - 10, y + 4}, "end", line.label);
      draw_grid_line(svg, {left, y}, {right, y});
      for (std::size_t mark = line.values.size(); mark-- > 0;) {  // Draws the first mark last.
        if (line.values[mark]) draw_mark(svg, {map_x(std::log10(*line.values[mark])), y}, mark);
      }
      y += line_height;
    }
  });
}

}  // namespace ttlstore::bench
