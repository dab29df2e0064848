FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY streamvec streamvec
# Such as --build-arg EXTRAS='[dask,wiki]'
ARG EXTRAS=""
RUN python -m venv /opt/streamvec && /opt/streamvec/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.13-slim
COPY --from=build /opt/streamvec /opt/streamvec
# Kernels are compiled for the CPU that runs them, so not here. The cache takes any --user, as /tmp does.
RUN useradd --uid 1000 --create-home streamvec \
    && install -d -m 1777 /var/cache/streamvec \
    && install -d -o streamvec /data
ENV PATH="/opt/streamvec/bin:$PATH" NUMBA_CACHE_DIR=/var/cache/streamvec
USER 1000
WORKDIR /data
ENTRYPOINT ["streamvec"]
CMD ["--help"]
