#include "workloads/value_corpus.hpp"

#include <format>
#include <string>

#include "workloads/record_generator.hpp"

namespace ttlstore::bench {
namespace {

// Product listings: repeated markup around Zipf-distributed words.
class HtmlGenerator {
 public:
  explicit HtmlGenerator(std::uint64_t seed) : random_(seed) {}

  std::string make_element() {
    const std::uint32_t product_id = random_.next_below(1'000'000);
    const std::uint32_t price = random_.next_below(500);
    const std::string title = make_words(4);
    return std::format(
        R"(<li class="product-card" data-id="{0}"><a class="product-link" href="/products/{0}">)"
        R"(<img src="/images/{0}.webp" alt="{1}" loading="lazy"><h3>{1}</h3></a>)"
        R"(<p class="description">{2}</p><span class="price">${3}.99</span></li>)",
        product_id, title, make_words(30), price);
  }

 private:
  std::string make_words(int word_count) {
    constexpr std::string_view letters = "eeettaaooiinnsshrrdlcumwfgypbvke";
    std::string text;
    for (int word = 0; word < word_count; ++word) {
      if (word > 0) text += ' ';
      std::uint64_t bits = mix64(vocabulary_.draw_rank(random_) + 1);
      for (std::uint64_t length = 2 + bits % 7; length > 0; --length) {
        bits /= letters.size();
        text += letters[bits % letters.size()];
      }
    }
    return text;
  }

  Random random_;
  Zipf vocabulary_{10'000, 1.1};
};

}  // namespace

ValueCorpus::ValueCorpus(Content content, std::size_t max_slice_size, std::uint64_t seed,
                         std::size_t offset_count)
    : offset_mask_(offset_count - 1), text_(offset_count + max_slice_size) {
  RecordGenerator records(seed);
  HtmlGenerator html(seed);
  Random random(seed);
  for (std::size_t offset = 0; offset < text_.size();) {
    const auto append = [&](std::string_view bytes) {
      offset += bytes.copy(&text_[offset], text_.size() - offset);
    };
    if (content == Content::json) {
      append(records.make_value(static_cast<std::uint32_t>(offset), 1));
    } else if (content == Content::html) {
      append(html.make_element());
    } else {
      const std::uint64_t bits = random.next();
      append({reinterpret_cast<const char*>(&bits), sizeof bits});
    }
  }
}

}  // namespace ttlstore::bench
