# Targets: cuda (the default) and cpu. docs/deployment.md has the commands.

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/aot/bin:$PATH \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1


# The dependencies as a file of their own, so that no other change installs them again.
FROM base AS requirements
WORKDIR /build
ARG EXTRAS=""
COPY pyproject.toml docker/constraints.txt docker/requirements.py ./
RUN python requirements.py "$EXTRAS" > cuda.txt && grep -v '^triton' cuda.txt > cpu.txt


FROM base AS cpu-packages
# PyPI's torch for Linux brings CUDA. Set this to nothing if pip's own index has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY --from=requirements /build/constraints.txt /build/cpu.txt /build/
# hadolint ignore=DL3013
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/aot \
    && pip install --constraint /build/constraints.txt --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch \
    && pip install --constraint /build/constraints.txt --requirement /build/cpu.txt \
    && rm -rf /opt/aot/lib/python3.11/site-packages/torch/include /opt/aot/lib/python3.11/site-packages/torch/test


# torch's wheels carry the CUDA libraries, and the container runtime lends the driver.
FROM base AS cuda-packages
COPY --from=requirements /build/constraints.txt /build/cuda.txt /build/
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/aot \
    && pip install --constraint /build/constraints.txt --requirement /build/cuda.txt


FROM base AS project
WORKDIR /build
COPY docker/constraints.txt ./
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /build/tools && tools/bin/pip install --constraint constraints.txt hatchling
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY kernels kernels
COPY aot aot
COPY app app
# The empty environment gives the `aot` script its interpreter's path.
RUN python -m venv /opt/aot \
    && tools/bin/pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
    && pip install --no-cache-dir --no-deps --prefix /project dist/*.whl


FROM base AS runtime
# OpenCV links libGL and GLib. Debian drops old versions from its archive, so these are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 aot \
    && useradd --create-home --no-log-init --uid 10001 --gid 10001 aot \
    && install --directory --owner aot --group aot /data /models /cache
ENV AOT_HOST=0.0.0.0 \
    AOT_PORT=8000 \
    AOT_DATA_DIR=/data \
    AOT_MODEL_DIR=/models \
    HF_HOME=/models/huggingface \
    TRITON_CACHE_DIR=/cache/triton
WORKDIR /home/aot
EXPOSE 8000
# The first start may download a model.
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m CMD ["python", "-c", \
    "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['AOT_PORT'])); server.request('GET', '/readyz'); raise SystemExit(server.getresponse().status != 200)"]
# As process 1, Python would ignore a SIGTERM that came while it starts, and leave Ray's orphans unreaped.
ENTRYPOINT ["tini", "--", "aot"]
CMD ["serve"]


FROM runtime AS cpu
COPY --from=cpu-packages /opt/aot /opt/aot
COPY --from=project /project /opt/aot
USER 10001:10001
ARG MODELS=""
RUN --mount=type=bind,source=docker,target=/docker sh /docker/bake.sh "$MODELS"
VOLUME ["/data", "/models"]


FROM runtime AS cuda
# Triton compiles its launchers at run time, against the base image's Python headers.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-packages /opt/aot /opt/aot
COPY --from=project /project /opt/aot
USER 10001:10001
ARG MODELS=""
RUN --mount=type=bind,source=docker,target=/docker sh /docker/bake.sh "$MODELS"
VOLUME ["/data", "/models", "/cache"]
