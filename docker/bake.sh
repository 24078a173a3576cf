#!/bin/sh
# Installs the models named in the argument: from weights/NAME.* beside this script, or else by download.
set -eu
for name in $1; do
    set -- "$(dirname "$0")/weights/$name".*
    if [ -f "$1" ]; then aot models add "$name" "$1"; else aot models pull "$name"; fi
done
