# shellcheck shell=bash

# The system's own Python is the one that has the Redis client that tools/dev installs.
run_python() { PATH=/usr/bin:$PATH python3 -; }
