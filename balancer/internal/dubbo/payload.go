package dubbo

import (
	"cmp"
	"fmt"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

const (
	// memoryPerByte is the free memory that a message above Dubbo's default size needs for each of its
	// bytes. It is held as JSON and as Hessian, and its JSON may be jsonGrowth times as large.
	memoryPerByte = 8
	// largeSize is the size from which a message is not copied, and its buffer does not grow by copying.
	largeSize = 64 << 10
)

// payloadLimit returns the size of the largest message to or from a provider with that "payload".
func (t *Translator) payloadLimit(payload int) int {
	if payload <= dubbowire.MaxBody {
		return cmp.Or(payload, dubbowire.MaxBody)
	}
	return int(max(dubbowire.MaxBody, min(int64(payload), t.FreeMemory()/memoryPerByte)))
}

// bodyLimit returns the size of the largest JSON that is read for these providers. Its Hessian may be smaller.
func (t *Translator) bodyLimit(providers []*catalog.Endpoint) int {
	largest := dubbowire.MaxBody
	for i := range providers {
		largest = max(largest, providers[i].Payload)
	}
	return t.payloadLimit(largest)
}

func tooLargeError(limit int) error {
	size := fmt.Sprintf("%d bytes", limit)
	if limit%(1<<20) == 0 {
		size = fmt.Sprintf("%d MiB", limit>>20)
	}
	return proxyerr.New(proxyerr.TooLarge, `the call exceeds %s, which is what the provider's "payload" and the sidecar's free memory allow`, size)
}
