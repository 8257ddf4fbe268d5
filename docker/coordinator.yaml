# A coordinator for real hospitals. docs/docker.md says how to start it.
name: fudws-coordinator

services:
  coordinator:
    extends: {file: base.yaml, service: fudws}
    image: ${FUDWS_IMAGE:-fudws:0.1.0}
    command: [serve, /workspace]
    volumes: [workspace:/workspace]
    environment:
      FUDWS_CONSOLE_PORT: ${FUDWS_CONSOLE_PORT:-9094}
    ports:
      # The Fleet API, on the port of the first --address.
      - ${FUDWS_PORT:-9092}:${FUDWS_PORT:-9092}
      - 127.0.0.1:${FUDWS_CONSOLE_PORT:-9094}:${FUDWS_CONSOLE_PORT:-9094}
    healthcheck:
      test: [CMD, fudws, health, /workspace]
      interval: 30s
      start_period: 2m
      start_interval: 2s

volumes:
  workspace:
