# docker compose up --build
# curl http://127.0.0.1:8054/orders/     # the status page is on port 8055
# After a change, `docker compose build && ./deploy.sh orders` fails no request.
name: zksidecar

services:
  zookeeper:
    image: zookeeper:3.9

  # Each registers its address on this project's network.
  orders:
    build: {context: ../.., dockerfile: examples/docker/Dockerfile, target: orders}
    environment:
      ZKSIDECAR_ZK: zookeeper:2181
    deploy:
      replicas: 3
    # Over --drain-delay plus --stop-timeout. Docker's own 10 s would cut requests off.
    stop_grace_period: 30s
    restart: unless-stopped

  # A sidecar with no service of its own, as the entry point.
  gateway:
    build: {context: ../.., dockerfile: examples/docker/Dockerfile, target: sidecar}
    command: [run, --watch=*, --proxy=0.0.0.0:8054, --admin=0.0.0.0:8055]
    environment:
      ZKSIDECAR_ZK: zookeeper:2181
    ports: ["127.0.0.1:8054:8054", "127.0.0.1:8055:8055"]
    stop_grace_period: 30s
    restart: unless-stopped
