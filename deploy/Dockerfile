# From the repository's root: docker build -f deploy/Dockerfile -t warmring .
# The base must have libraft 0.22 in its main suites, as Debian 13 and Ubuntu 24.04 do.
ARG BASE=debian:13-slim

FROM ${BASE} AS build
COPY deploy/setup /src/deploy/
RUN /src/deploy/setup package
COPY . /src
RUN cmake -S /src -B /build && cmake --build /build --target package --parallel "$(nproc)"

FROM ${BASE}
COPY --from=build /build/warmring_*.deb /tmp/
RUN useradd --uid 11211 --user-group --home-dir /var/lib/warmring --shell /usr/sbin/nologin warmring \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/* \
    && install -d -m 700 -o warmring -g warmring /var/lib/warmring /var/lib/warmring-key
COPY deploy/docker/warmring-is-ready /usr/local/bin/

USER 11211:11211
ENV WARMRING_LISTEN=0.0.0.0 WARMRING_HTTP_PORT=11213 WARMRING_DATA_DIR=/var/lib/warmring
EXPOSE 11211 11212 11212/udp 11213
HEALTHCHECK --interval=2s --timeout=2s --start-period=60s CMD ["warmring-is-ready"]
ENTRYPOINT ["warmring"]
