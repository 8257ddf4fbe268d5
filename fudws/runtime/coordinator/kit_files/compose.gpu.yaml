# Gives the silo one NVIDIA GPU. README.md says how to switch this file on.
services:
  silo:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
