# What every fudws container has in common. The other Compose files extend it.
services:
  fudws:
    pull_policy: never
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}
