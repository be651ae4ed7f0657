#!/bin/sh
# Buys one item. The lock keeps other buyers out between the read and the write.
exec zksidecar lock --timeout 2m /shop/locks/stock -- sh -euc '
	left=$(zksidecar node get /shop/stock)
	if [ "$left" -gt 0 ]; then
		zksidecar node set /shop/stock $((left - 1))
		echo bought
	else
		echo sold out
	fi
'
