# PostgreSQL with pgvector and gpuann. This file has not been tested. From the top of the source:
#   docker build --file packaging/postgres.Dockerfile --tag postgres-gpuann .
#   docker run --gpus all --env POSTGRES_PASSWORD=secret postgres-gpuann

ARG MAJOR=18

FROM nvidia/cuda:12.6.3-devel-ubuntu24.04 AS build
ARG MAJOR
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates postgresql-common \
    && /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y \
    && apt-get install --yes --no-install-recommends postgresql-server-dev-$MAJOR
COPY . /gpuann
WORKDIR /gpuann
RUN scripts/packages.sh install build \
    && make deb-postgres PG_CONFIG=/usr/lib/postgresql/$MAJOR/bin/pg_config DIST_FOLDER=/packages

FROM postgres:$MAJOR-trixie
COPY --from=build /packages /packages
RUN apt-get update && apt-get install --yes --no-install-recommends /packages/*.deb \
    && rm -rf /packages /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["postgres", "-c", "shared_preload_libraries=gpuann"]
