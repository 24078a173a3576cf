#!/bin/sh
# Renews constraints.txt, the images' pinned versions. Needs uv. With --upgrade, every pin moves.
set -eu
cd "$(dirname "$0")/.."
printf 'torch==2.13.0\nhatchling\n' | uv pip compile pyproject.toml - --extra ray \
    --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
    --no-annotate --custom-compile-command docker/lock.sh --quiet --output-file docker/constraints.txt "$@"
