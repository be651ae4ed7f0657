# From the top of the checkout:
#   docker build -f examples/docker/Dockerfile -t zksidecar .
#   docker build -f examples/docker/Dockerfile -t orders --target orders .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/ ./cmd/zksidecar ./examples/orders && mkdir /out/state

# The sidecar alone: no shell, and not root.
FROM scratch AS sidecar
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/zksidecar /usr/local/bin/zksidecar
COPY --from=build --chown=65532:65532 /out/state /var/lib/zksidecar
USER 65532:65532
ENV ZKSIDECAR_STATE_DIR=/var/lib/zksidecar
HEALTHCHECK --interval=10s CMD ["zksidecar", "probe"]
ENTRYPOINT ["zksidecar"]
CMD ["run"]

# A service that the sidecar runs, and so stops in the right order. For your own
# image, copy the one binary into it and put `zksidecar run ... --` before your command.
FROM sidecar AS orders
COPY --from=build /out/orders /usr/local/bin/orders
CMD ["run", "--service=orders", "--port=8080", "--check=/health", "--", "orders"]

FROM sidecar
