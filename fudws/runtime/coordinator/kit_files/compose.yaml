# A silo. It publishes no port, and only dials out. README.md says how to start it.
services:
  silo:
    image: ${{FUDWS_IMAGE:-fudws:{version}}}
    pull_policy: never
    command: [silo, run]
    user: ${{SILO_USER:?set SILO_USER in .env, as README.md shows}}
    working_dir: /silo
    volumes:
      - .:/silo
      - ${{SILO_IMAGES:?set SILO_IMAGES in .env, as README.md shows}}:/silo/images:ro
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    logging:
      driver: json-file
      options: {{max-size: 10m, max-file: "3"}}
    healthcheck:
      test: find /silo/state/connected -mmin -5 | grep -q .
      interval: 10s
      start_period: 2m
