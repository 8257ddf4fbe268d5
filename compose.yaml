# A coordinator and three silos on the demo's digits, with keys made on the spot:
#   docker compose up --wait
#   docker compose exec coordinator fudws train /workspace
#   docker compose exec coordinator fudws forget /workspace photo-blend
#   docker compose down --volumes
name: fudws-demo

x-fudws: &fudws
  extends: {file: docker/base.yaml, service: fudws}
  image: ${FUDWS_IMAGE:-fudws-demo}

x-silo: &silo
  <<: *fudws
  command: [silo, run]
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: find /silo/state/connected -mmin -5 | grep -q .
    interval: 10s
    start_period: 2m

services:
  # Plays the operator and each hospital once. In a real federation nobody sees all these volumes.
  setup:
    <<: *fudws
    build:
      context: .
      dockerfile: docker/Dockerfile
      args: {EXTRAS: demo, TORCH_BACKEND: "${TORCH_BACKEND-cpu}"}
    entrypoint: [bash, /demo-setup]
    restart: "no"
    network_mode: none
    volumes:
      - ./docker/demo-setup:/demo-setup:ro
      - workspace:/workspace
      - mnist-state:/silos/mnist
      - mnist-images:/data/mnist
      - optdigits-state:/silos/optdigits
      - optdigits-images:/data/optdigits
      - photo-blend-state:/silos/photo-blend
      - photo-blend-images:/data/photo-blend

  coordinator:
    <<: *fudws
    command: [serve, /workspace]
    depends_on:
      setup: {condition: service_completed_successfully}
    volumes: [workspace:/workspace]
    networks: [outside, mnist, optdigits, photo-blend]
    # The Fleet API. The Control API listens only on the container's own loopback.
    ports: ["127.0.0.1:${FUDWS_PORT:-9092}:9092"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 10s
      start_period: 2m

  mnist:
    <<: *silo
    volumes: [mnist-state:/silo, "mnist-images:/images:ro"]
    networks: [mnist]

  optdigits:
    <<: *silo
    volumes: [optdigits-state:/silo, "optdigits-images:/images:ro"]
    networks: [optdigits]

  photo-blend:
    <<: *silo
    volumes: [photo-blend-state:/silo, "photo-blend-images:/images:ro"]
    networks: [photo-blend]

# A silo reaches the coordinator and nothing else.
networks:
  outside:
  mnist: {internal: true}
  optdigits: {internal: true}
  photo-blend: {internal: true}

volumes:
  workspace:
  mnist-state:
  mnist-images:
  optdigits-state:
  optdigits-images:
  photo-blend-state:
  photo-blend-images:
