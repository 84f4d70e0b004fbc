# The agent's and the collector's images. docs/install.md says what is in them.
#
#   docker build --target agent -t perfsnap-agent .
#   docker build --target collector -t perfsnap-collector .

# Debian 12, or an image made from it. It compiles the programs, and gives them their libraries.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS tools
WORKDIR /src
COPY scripts/setup.sh scripts/
COPY scripts/packages/build.txt scripts/packages/web.txt scripts/packages/image.txt scripts/packages/
RUN scripts/setup.sh build web image && \
    DEBIAN_FRONTEND=noninteractive apt-get -qq -y upgrade >/dev/null && apt-get clean

FROM tools AS build
COPY . .
ARG NPM_CONFIG_REGISTRY
# The optional secret `ca` holds further certificates that npm should trust.
RUN --mount=type=cache,target=/var/cache/ccache --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi && \
    CCACHE_DIR=/var/cache/ccache make -j"$(nproc)" CC='ccache gcc' image-roots

FROM scratch AS collector
COPY --from=build /src/build/roots/collector /
COPY --from=build --chown=65532:65532 /src/build/roots/empty /var/lib/perfsnap-collector
LABEL org.opencontainers.image.title=perfsnap-collector org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/bin PERFSNAP_LISTEN=:7447 PERFSNAP_DATA=/var/lib/perfsnap-collector/data
USER 65532:65532
EXPOSE 7447
ENTRYPOINT ["perfsnap-collector"]

FROM scratch AS agent
COPY --from=build /src/build/roots/agent /
LABEL org.opencontainers.image.title=perfsnap-agent org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/bin
ENTRYPOINT ["perfsnap-agent"]
