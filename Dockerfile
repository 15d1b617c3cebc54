FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --workspace --locked && strip target/release/paimon-flight

FROM debian:bookworm-slim
# Debian keeps only the latest version of a package, so a pinned one would stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libgssapi-krb5-2 openssl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data paimon \
    && install -d -o paimon -g paimon /data
COPY --from=build /src/target/release/paimon-flight /usr/local/bin/
COPY deploy/entrypoint /usr/local/bin/paimon-flight-entrypoint

USER 10001:10001
WORKDIR /data
VOLUME /data
ENV PAIMON_FLIGHT_LISTEN=0.0.0.0:32010 PAIMON_FLIGHT_METRICS_LISTEN=127.0.0.1:32011
EXPOSE 32010
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:32011/health"]
ENTRYPOINT ["paimon-flight-entrypoint"]
