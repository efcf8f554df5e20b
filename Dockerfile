# No BuildKit syntax: without buildx, Compose uses the classic builder.
FROM python:3.11.14-slim-trixie AS build
RUN python -m venv /opt/driftline
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
COPY generators generators
RUN /opt/driftline/bin/pip install --no-cache-dir --constraint constraints.txt '.[msk]'
# The kernels go beside their source, where any uid can read them and no volume hides them.
COPY docker/precompile.py ./
COPY docker/sitecustomize.py /opt/driftline/compose/
RUN /opt/driftline/bin/python precompile.py && chmod -R a+rX /opt/driftline

FROM python:3.11.14-slim-trixie
# The home serves whichever uid the platform picks. It takes state_dir, and the kernels that
# another kind of processor needs.
RUN useradd --uid 1000 --create-home --home-dir /var/lib/driftline driftline \
    && chmod 1777 /var/lib/driftline
COPY --from=build /opt/driftline /opt/driftline
ENV PATH=/opt/driftline/bin:$PATH \
    HOME=/var/lib/driftline \
    PYTHONUNBUFFERED=1
USER 1000
WORKDIR /var/lib/driftline
ENTRYPOINT ["driftline"]
