# shellcheck shell=bash
sudo cmake --install build --component library && sudo ldconfig || return
PATH=$BUILD/examples:$PATH

run_python() { [[ $(python3 -) == "b'alice'"$'\n'"b'dark'" ]]; }
