# shellcheck shell=bash
# The shell in which every page runs. A page's own file in pages/ may redefine any of it.
set -o pipefail
PATH=$BUILD/bin:$PATH
mkdir -p "$ROOT"/{etc,run,var/lib}

echo '127.0.0.1 localhost primary replica host' >"$ROOT/etc/hosts"
mount --bind "$ROOT/etc/hosts" /etc/hosts || return

# Called with each command before it runs, to create the state that the page assumes.
prepare_command() { :; }

# Filters the expected and the actual output, to remove text that varies between runs.
normalize_output() { cat; }

compile() {
  "${CXX:-c++}" -std=c++20 -I "$SOURCE/include" -o "$1" -x c++ - -x none \
    "$BUILD/src/libttlstore.a" -llmdb -lzstd -pthread
}

# These use the packages of this build, which are optional.
run_python() {
  local python
  python=$(sed -n 's/^Python_EXECUTABLE:[A-Z]*=//p' "$BUILD/CMakeCache.txt")
  [[ -n $python ]] || { echo "skipped: the Python package is not built" && return; }
  PYTHONPATH=$BUILD/packages "$python" -B -
}

run_js() {
  grep -q '^TTLSTORE_BUILD_NODE:BOOL=ON' "$BUILD/CMakeCache.txt" ||
    { echo "skipped: the Node package is not built" && return; }
  mkdir -p node_modules
  ln -sfT "$SOURCE" node_modules/ttlstore
  ln -sfT "$SOURCE/tests/bindings/node/node_modules/keyv" node_modules/keyv
  node --input-type=module
}

run_json() { jq empty; }

# The sample's lines must appear, in order, in a project that tests/package builds.
run_cmake() {
  local project sample
  sample=$(tr -s ' \n' ' ')
  for project in "$SOURCE"/tests/package/*/CMakeLists.txt; do
    [[ $(tr -s ' \n' ' ' <"$project") != *"$sample"* ]] || return 0
  done
  return 1
}

# Only checks that tools/dev has the command, since running it would start the tests recursively.
tools/dev() { "$SOURCE/tools/dev" --help | grep "^  $1\b"; }

# Redirects the commands that install ttlstore to $ROOT.
sudo() {
  local libraries
  case "$1 ${2:-}" in
    'cmake --install') cmake --install "$BUILD" --prefix "$ROOT/usr" "${@:4}" ;;
    'ldconfig ')
      libraries=$(dirname "$(find "$ROOT/usr" -name libttlstore.so)")
      export CMAKE_PREFIX_PATH=$ROOT/usr CPATH=$ROOT/usr/include PATH=$ROOT/usr/bin:$PATH
      export LIBRARY_PATH=$libraries LD_LIBRARY_PATH=$libraries PKG_CONFIG_PATH=$libraries/pkgconfig
      ;;
    'apt install') dpkg-deb --extract "$3" "$ROOT" ;;
    systemctl*) [[ $(type -t systemctl) == function ]] && "$@" ;;
    *) return 1 ;;
  esac
}

# generate_entries PREFIX COUNT VALUE_SIZE [TTL_SECONDS] prints JSON Lines for ttlstore-load.
generate_entries() {
  local ttl=${4:+,\"ttl_ms\":${4}000}
  seq --format="{\"key\":\"$1%g\",\"value\":\"$(printf "%0$3d" 0)\"$ttl}" "$2"
}
