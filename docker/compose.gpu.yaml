# One machine with NVIDIA GPUs. For more than the first, put AOT_DEVICES=cuda:0,cuda:1 in docker/.env.
name: aot

services:
  server:
    extends: { file: compose.cpu.yaml, service: server }
    image: aot-runtime:cuda
    build:
      target: cuda
    volumes:
      - cache:/cache
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

volumes:
  data:
  models:
  cache:
