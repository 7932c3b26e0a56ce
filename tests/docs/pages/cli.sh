# shellcheck shell=bash
printf '\x89PNG' >logo.png
mkdir remote_host

ssh() { (cd remote_host && "${@:2}"); }
run_json() { ttlstore-load from-json; }

prepare_command() {
  unset -f ttlstore-load
  case $1 in
    'ttlstore compact cache --max-keys'*)
      generate_entries key: 19997 100 | ttlstore-load cache
      ;;
    'ttlstore stats cache')
      rm -r cache
      {
        generate_entries a 241 16 500
        generate_entries b 249 16 3000
        generate_entries c 2032 64 3000
        generate_entries d 2023 64 20000
        generate_entries e 9327 256 20000
        generate_entries f 1128 1024 20000
        generate_entries g 4243 1024 && generate_entries h 737 4096 && generate_entries i 20 16384
      } | ttlstore-load cache --max-disk 1gb --eviction allkeys-adaptive
      ;;
    'ttlstore-dump cache -o backup.snap')
      rm -r cache
      { generate_entries session: 50 10 1800 && generate_entries page: 19950 10; } |
        ttlstore-load cache
      ;;
    'ttlstore-load restored'*)
      # The load runs one hour later, when the 50 sessions have expired.
      # shellcheck disable=SC2317
      ttlstore-load() { faketime -f +1h ttlstore-load "$@"; }
      ;;
  esac
}

# Sizes on disk depend on the file system and on how the values compress.
normalize_output() { sed -E 's/ +[0-9.]+ ([KM]i)?B(  |;| to|$)/ SIZE\2/g'; }
