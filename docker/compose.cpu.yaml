# One machine, no GPU. Settings come from docker/.env: see docs/deployment.md.
name: aot

services:
  server:
    image: aot-runtime:cpu
    pull_policy: never # it is built here, or comes from `docker load`
    build:
      context: ..
      target: cpu
      args:
        MODELS: ${MODELS:-}
    env_file:
      - path: .env
        required: false
    environment:
      AOT_API_KEYS: ${AOT_API_KEYS:?put AOT_API_KEYS=owner:key in docker/.env}
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - data:/data
      - models:/models
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped
    stop_grace_period: 1m # to save every live session

volumes:
  data:
  models:
