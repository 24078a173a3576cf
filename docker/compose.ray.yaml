# A Ray head that serves the API, and CPU workers. No port of Ray's is published.
name: aot

x-image: &image
  image: aot-runtime:cpu-ray
  shm_size: 512m # Ray's object store

x-build: &build
  context: ..
  target: cpu
  args:
    EXTRAS: ray
    MODELS: ${MODELS:-}

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?put a random RAY_AUTH_TOKEN in docker/.env}
  RAY_USAGE_STATS_ENABLED: "0"

services:
  server:
    <<: *image
    extends: { file: compose.cpu.yaml, service: server }
    build: *build
    environment:
      <<: *ray
      AOT_THREADS: ${AOT_THREADS:-2}
    # The server must run on a node of the cluster. This one offers no CPU or GPU, so it gets no worker.
    entrypoint: [tini, --, sh, -c]
    command:
      - >-
        ray start --head --port 6379 --num-cpus 0 --num-gpus 0 --include-dashboard false
        --object-store-memory 400000000 && exec aot serve --ray auto

  worker:
    <<: *image
    pull_policy: never # the server's service builds it
    environment: *ray
    entrypoint: [tini, --, ray]
    command: start --address server:6379 --num-cpus ${AOT_THREADS:-2} --object-store-memory 400000000 --block
    depends_on: [server]
    healthcheck:
      disable: true # the image's asks the API; a worker that loses the head exits, and is restarted
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped
    deploy:
      replicas: 2
      resources:
        limits:
          memory: ${WORKER_MEMORY:-4g} # or each worker would count the whole machine's as its own

volumes:
  data:
  models:
