FROM python:3.11.14-slim-trixie AS build
RUN python -m venv /opt/driftline
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
COPY generators generators
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/driftline/bin/pip install --constraint constraints.txt .

FROM python:3.11.14-slim-trixie
RUN useradd --uid 1000 --create-home --home-dir /var/lib/driftline driftline
COPY --from=build /opt/driftline /opt/driftline
# The cache stays writable: on another kind of processor, numba compiles once more.
ENV PATH=/opt/driftline/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/driftline/kernels \
    PYTHONUNBUFFERED=1
USER 1000
WORKDIR /var/lib/driftline
COPY docker/precompile.py /opt/driftline/precompile.py
RUN python /opt/driftline/precompile.py
ENTRYPOINT ["driftline"]
