# shellcheck shell=bash
PATH=$BUILD/examples:$PATH
