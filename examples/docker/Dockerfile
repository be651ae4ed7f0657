# From the top of the checkout:
#   docker build -f examples/docker/Dockerfile -t zksidecar .
#   docker build -f examples/docker/Dockerfile -t orders --target orders .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Without this, the version comes from git.
ARG VERSION
# Any user may write to the state directory, because --user may name any.
RUN CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs -ldflags="-s -w -X main.version=$VERSION" \
      -o /out/ ./cmd/zksidecar ./examples/orders ./examples/docker/low-ports \
    && /out/low-ports -mark && mkdir -p -m 777 /out/lib/zksidecar

# The sidecar alone: no shell, and not root.
FROM scratch AS sidecar
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/zksidecar /out/low-ports /usr/local/bin/
COPY --from=build /out/lib /var/lib
# As a volume, it can also be written with --read-only.
VOLUME /var/lib/zksidecar
USER 65532:65532
ENV ZKSIDECAR_STATE_DIR=/var/lib/zksidecar ZKSIDECAR_ADMIN_FILE=/var/lib/zksidecar/admin
# Healthy from the first registration on, also during a later ZooKeeper outage.
HEALTHCHECK --interval=10s --start-period=2m CMD ["zksidecar", "ready"]
ENTRYPOINT ["low-ports", "zksidecar"]
CMD ["run"]

# A service that the sidecar runs, and so stops in the right order. For your own
# image, copy the one binary into it and put `zksidecar run ... --` before your command.
FROM sidecar AS orders
COPY --from=build /out/orders /usr/local/bin/orders
CMD ["run", "--service=orders", "--port=8080", "--check=/health", "--", "orders"]

FROM sidecar
