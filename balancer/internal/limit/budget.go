package limit

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// reservedMemory is for all that is not charged, such as the lists of instances.
	reservedMemory = 24 << 20
	// minBudget lets calls go on beside a service that fills its container.
	minBudget = 8 << 20
	// measureInterval is how long a measurement is used.
	measureInterval = 100 * time.Millisecond
)

// budget is how many bytes may be charged in all. It is measured again and again, because a
// supervised service and the kernel's buffers share the container's limit.
type budget struct {
	process    Process
	goMemLimit int64 // as the user has set it
	start      time.Time
	latest     atomic.Int64
	due        atomic.Int64 // the time after start of the next measurement

	measuring sync.Mutex
	lowered   atomic.Bool // the runtime's limit is below goMemLimit
}

func (b *budget) init(process Process) {
	b.process = process
	b.goMemLimit = process.SetMemoryLimit(-1)
	b.start = time.Now()
	b.latest.Store(minBudget)
}

func (b *budget) bytes() int64 {
	if time.Since(b.start) >= time.Duration(b.due.Load()) {
		b.measure()
	}
	return b.latest.Load()
}

func (b *budget) measure() {
	b.measuring.Lock()
	defer b.measuring.Unlock()
	if time.Since(b.start) < time.Duration(b.due.Load()) {
		return
	}
	ours, live := runtimeMemory()
	room := b.goMemLimit
	for _, m := range memoryLimits(b.process.Files) {
		room = min(room, m.limit-max(m.used-ours, 0))
	}
	// A quarter is left for garbage.
	b.latest.Store(max((room-reservedMemory)/4*3, minBudget))
	b.due.Store(int64(time.Since(b.start) + measureInterval))

	// The runtime lets its heap double, and knows nothing of a container's limit. A limit near
	// what is live would make it collect without pause.
	if room < b.goMemLimit && room/4 < ours {
		b.process.SetMemoryLimit(min(max(room-reservedMemory/2, live+live/4+reservedMemory/2), b.goMemLimit))
		b.lowered.Store(true)
	} else if b.lowered.Load() {
		b.process.SetMemoryLimit(b.goMemLimit)
		b.lowered.Store(false)
	}
}

// Refresh must be called every few seconds, so that a limit that was set for the runtime
// does not outlast its cause.
func (l *Limiter) Refresh() {
	if l.budget.lowered.Load() {
		l.budget.measure()
	}
}

// runtimeMemory returns the bytes that the Go runtime holds, and those of them that are not garbage.
func runtimeMemory() (held, live int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return bytes(0) - bytes(1), bytes(2) + bytes(3)
}
