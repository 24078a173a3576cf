#!/bin/sh
# Lints the Dockerfile and validates the compose files. Needs hadolint and Docker Compose, but no engine.
set -eu
cd "$(dirname "$0")"

missing() { echo "$1 is not on PATH." >&2; exit 1; }
command -v hadolint > /dev/null || missing hadolint
if docker compose version > /dev/null 2>&1; then
    compose="docker compose"
else
    command -v docker-compose > /dev/null || missing "Docker Compose"
    compose=docker-compose
fi

hadolint ../Dockerfile
for file in compose*.yaml; do
    AOT_API_KEYS=owner:key RAY_AUTH_TOKEN=token $compose --file "$file" config --quiet
    echo "$file is valid"
done
