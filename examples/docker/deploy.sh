#!/bin/sh
# Replaces the containers of a Compose service without a failed request. `docker compose up`
# would stop all the old ones first. Run it where you run Compose, after `build` or `pull`:
#
#   deploy.sh SERVICE [TIME]
#
# If a new container has not registered after TIME (2m), the new ones are removed and the old ones stay.
# The service must run zksidecar, and have no container_name and no fixed published port.
# New containers get new anonymous volumes. The old volumes are kept.
# shellcheck disable=SC2086 # the lists of IDs are split on purpose
set -eu
service=$1
limit=${2:-2m}

# The containers of `docker compose run` are jobs, and not replicas.
replicas() {
  for id in $(docker compose ps --all --quiet "$service"); do
    docker ps --all --quiet --no-trunc --filter "id=$id" --filter label=com.docker.compose.oneoff=False
  done
}

old=$(replicas)
if [ -z "$old" ]; then
  echo "$service has no container yet. Start it with: docker compose up --detach" >&2
  exit 1
fi

new() { replicas | grep -vxF "$old"; }

start_new() {
  docker compose up --detach --no-deps --no-recreate --scale "$service=$(($(echo "$old" | wc -l) * 2))" "$service" || return
  ids=$(new) || return
  for id in $ids; do
    docker exec "$id" zksidecar ready --wait "$limit" || return
  done
}

# Each sidecar deregisters, and waits for its callers, before it stops its service.
remove() { docker stop "$@" >/dev/null && docker rm "$@" >/dev/null; }

if start_new; then
  remove $old
  echo "Replaced the containers of $service."
else
  echo "The new containers of $service did not register, so the old ones stay." >&2
  if ids=$(new); then remove $ids; fi
  exit 1
fi
