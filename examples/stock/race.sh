#!/bin/sh
# Puts one item in stock, lets many buyers race for it, and counts the outcomes.
#
#   race.sh lock [BUYERS]   needs ZooKeeper ($ZKSIDECAR_ZK)
#   race.sh etag [BUYERS]   needs a running sidecar ($ZKSIDECAR_ADMIN), and curl 7.84
set -eu

case ${1:-} in
lock) zksidecar node set --create /shop/stock 1 ;;
etag) curl -fsS -X PUT -d 1 "http://${ZKSIDECAR_ADMIN:-127.0.0.1:8055}/v1/config/stock" ;;
*) echo "usage: $0 lock|etag [BUYERS]" >&2 && exit 2 ;;
esac

for _ in $(seq "${2:-20}"); do
	"$(dirname "$0")/buy-with-$1.sh" &
done | sort | uniq -c
