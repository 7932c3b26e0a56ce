# shellcheck shell=bash
ln -s "$SOURCE"/{CMakeLists.txt,README.md,CHANGELOG.md,docs,include,src,tools} .

# The page's own build is configured, but the one that the tests already have stands in for it.
cmake() {
  if [[ $1 == --build ]]; then
    command cmake "$@" --target help && rm -r "$2" && ln -s "$BUILD" "$2"
  else
    command cmake "$@"
  fi
}

# Runs the command line of the installed unit.
systemctl() {
  local start
  start=$(sed -n 's/^ExecStart=//p' "$ROOT/usr/lib/systemd/system/$3.service")
  STATE_DIRECTORY=$ROOT/var/lib/ttlstore bash -c "exec $start" &
}
