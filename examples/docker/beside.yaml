# A sidecar in a container of its own, beside an image that you do not change.
# docker compose -f beside.yaml up --build
name: zksidecar-beside

services:
  zookeeper:
    image: zookeeper:3.9

  # Any image. It calls other services at 127.0.0.1:8054.
  web:
    image: nginx:1.28
    restart: unless-stopped

  # Compose stops it before web, so web leaves the registry while it still serves.
  web-sidecar:
    build: {context: ../.., dockerfile: examples/docker/Dockerfile, target: sidecar}
    command: [run, --service=web, --port=80, --check=/]
    environment:
      ZKSIDECAR_ZK: zookeeper:2181
    network_mode: service:web
    depends_on:
      web: {condition: service_started, restart: true}
    # Over --drain-delay plus --stop-timeout.
    stop_grace_period: 30s
    # Needed: when web restarts it gets a new network, and the sidecar exits in order to join that.
    restart: unless-stopped
