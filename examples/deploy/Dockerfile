# From the root of a checkout:
#   docker build --file examples/deploy/Dockerfile --tag weir .
#   docker run --volume "$PWD/pipeline.toml:/etc/weir/pipeline.toml:ro" --volume weir:/var/lib/weir weir
FROM rust:1.96-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path runtime --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/weir weir
COPY --from=build /usr/local/bin/runtime /usr/local/bin/
USER weir
WORKDIR /var/lib/weir
VOLUME /var/lib/weir
ENTRYPOINT ["runtime"]
CMD ["run", "/etc/weir/pipeline.toml", "--state-dir", "/var/lib/weir/state"]
