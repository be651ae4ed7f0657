package sidecar

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const trimEvery = 15 * time.Second

// trimWhenIdle gives garbage back to the system. Without it, private memory at rest grows from
// 6 MB to 10 MB or more, in each container of a host. A sidecar that is busy enough to collect
// by itself is not trimmed.
func trimWhenIdle(ctx context.Context) {
	cycles := []metrics.Sample{{Name: "/gc/cycles/automatic:gc-cycles"}}
	collections := func() uint64 {
		metrics.Read(cycles)
		return cycles[0].Value.Uint64()
	}
	for {
		before := collections()
		select {
		case <-ctx.Done():
			return
		case <-time.After(trimEvery):
		}
		if collections() == before {
			debug.FreeOSMemory()
		}
	}
}
