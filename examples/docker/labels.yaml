# One sidecar registers every labelled container of the host. No image has to change.
#   DOCKER_GID=$(stat -c %g /var/run/docker.sock) docker compose -f labels.yaml up --build
#   curl http://127.0.0.1:8054/web/
name: zksidecar-labels

services:
  zookeeper:
    image: zookeeper:3.9
    ports: ["127.0.0.1:2181:2181"]

  sidecar:
    build: {context: ../.., dockerfile: examples/docker/Dockerfile, target: sidecar}
    command: [run, --docker]
    environment:
      ZKSIDECAR_ZK: 127.0.0.1:2181
    # It must see the host's address, and reach each container.
    network_mode: host
    # To see which container listens on a port of the host.
    cgroup: host
    volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
    group_add: ["${DOCKER_GID:?set it to the group of /var/run/docker.sock}"]
    stop_grace_period: 30s
    restart: unless-stopped

  web:
    image: nginx:1.28
    # Each replica gets a random port of the host.
    ports: ["80"]
    labels:
      zksidecar.service: web
      zksidecar.check: /
    deploy:
      replicas: 2
