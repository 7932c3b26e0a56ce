# shellcheck shell=bash
mkdir "$ROOT/var/lib/redis"
redis-server --bind 127.0.0.1 --dir "$ROOT/var/lib/redis" --save '' --appendonly yes \
  --repl-diskless-sync-delay 0 >/dev/null &
until redis-cli ping >/dev/null 2>&1; do sleep 0.05; done
