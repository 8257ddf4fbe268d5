# A coordinator for real hospitals. docs/operators.md says how to start it.
name: fudws-coordinator

services:
  coordinator:
    extends: {file: base.yaml, service: fudws}
    image: ${FUDWS_IMAGE:-fudws:0.1.0}
    command: [serve, /workspace]
    volumes: [workspace:/workspace]
    # The Fleet API, on the port of the first --address. Nothing else listens beyond loopback.
    ports: ["${FUDWS_PORT:-9092}:${FUDWS_PORT:-9092}"]
    healthcheck:
      test: [CMD, fudws, health, /workspace]
      interval: 30s
      start_period: 2m

volumes:
  workspace:
