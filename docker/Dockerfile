# One image for the coordinator and the silos. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t fudws:0.1.0 .
ARG BASE_IMAGE=python:3.14-slim
FROM ${BASE_IMAGE}

# "cpu" leaves out CUDA, which is several gigabytes. Empty is torch's default build, for NVIDIA GPUs.
ARG TORCH_BACKEND=cpu
# A silo needs none, the coordinator "coordinator", and the demonstration "demo".
ARG EXTRAS=""
ENV PATH=/opt/fudws/bin:$PATH VIRTUAL_ENV=/opt/fudws UV_NO_CACHE=1 HOME=/tmp FUDWS_SILO=/silo
# Docker would restart a silo that exits when its key is revoked.
ENV FUDWS_STAY=1
# `fudws` sets these itself. Here they also cover Flower's own programs under `docker exec`.
ENV FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1

COPY pyproject.toml docker/constraints.txt docker/excludes.txt /source/
# New volumes take their owner from these folders.
RUN python3 -m venv /opt/fudws \
    && pip install --no-cache-dir --constraint /source/constraints.txt uv \
    && uv pip install --compile-bytecode --constraints /source/constraints.txt \
        --excludes /source/excludes.txt --requirements /source/pyproject.toml \
        ${EXTRAS:+--extra "$EXTRAS"} ${TORCH_BACKEND:+--torch-backend "$TORCH_BACKEND"} \
    && useradd --uid 10001 --home-dir /tmp fudws \
    && install -d -o fudws -g fudws -m 700 /workspace /silo /images

COPY . /source/
RUN uv pip install --no-deps /source \
    && python -m compileall -q /opt/fudws/lib/*/site-packages/fudws*/ /opt/fudws/lib/*/site-packages/*_app/

USER fudws
ENTRYPOINT ["fudws"]
