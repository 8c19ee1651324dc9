FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY api api
COPY cli cli
COPY service service
COPY ume_client ume_client
COPY workers workers
RUN python -m venv /opt/ume \
    && /opt/ume/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14-slim-trixie
# The font lets annotated images show Chinese, Japanese and Korean labels.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 ume \
    && install --directory --owner ume --group ume --mode 700 /data
COPY --from=build /opt/ume /opt/ume
USER 10001
# The installation is read-only to this user, so the compiled kernels live in its home.
ENV PATH=/opt/ume/bin:$PATH \
    NUMBA_CACHE_DIR=/home/ume/kernels \
    UME_DATA_DIR=/data
# Both are done here, so that the root file system may be read-only at run time.
RUN ume compile \
    && python -m cli.server.conda_forge redis-server ">=7"
WORKDIR /data
EXPOSE 8000
# On another processor than the builder's, the first start compiles the kernels again.
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import os, urllib.request as u; p = os.getenv('UME_PORT', ''); u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:%s/readyz' % (p if p.isdigit() else 8000))"]
CMD ["ume", "serve", "--host", "0.0.0.0", "--key-file", "/data/api.key"]
