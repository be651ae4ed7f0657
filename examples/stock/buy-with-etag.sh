#!/bin/sh
# Buys one item through the sidecar's API, with no lock. The write succeeds only
# if nobody has written since the read, and whoever loses reads again.
set -eu
url=http://${ZKSIDECAR_ADMIN:-127.0.0.1:8055}/v1/config/stock

while :; do
	reply=$(curl -fsS --write-out ' %header{etag}' "$url")
	left=${reply% *} etag=${reply##* }
	if [ "$left" -le 0 ]; then
		echo sold out
		exit
	fi
	status=$(curl -sS -X PUT -H "If-Match: $etag" -d $((left - 1)) -o /dev/null --write-out '%{http_code}' "$url")
	case $status in
	204) echo bought && exit ;;
	412) ;;
	*) echo "the sidecar answered $status" >&2 && exit 1 ;;
	esac
done
