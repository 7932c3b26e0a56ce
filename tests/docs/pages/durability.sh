# shellcheck shell=bash
ttlstore set cache theme dark
