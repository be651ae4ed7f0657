package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// largeWrite is the size from which a write may be over a server's jute.maxbuffer.
	// Smaller ones are never refused, however often the network interrupts them.
	largeWrite = 8 << 10
	// maxDrops is how many broken connections show that a size is too large. One or
	// two may have had another cause.
	maxDrops = 3
	// dropMemory is how long a broken connection counts, since the setting may be raised.
	dropMemory = time.Minute
)

// sizeLimit learns which writes are too large. A server does not tell its
// jute.maxbuffer: it closes the connection, which looks like a fault worth retrying.
type sizeLimit struct {
	// turn admits one large write at a time, so that a broken connection counts
	// against the write that caused it. It also guards drops.
	turn  chan struct{}
	drops []droppedWrite
}

type droppedWrite struct {
	size int
	at   time.Time
}

// write is call for a request that carries size bytes beside its path. A size is
// refused before it is sent, so ErrTooLarge always means that this call changed nothing.
func write[T any](ctx context.Context, s *Session, verb, path string, size int, request func(string) (T, error)) (T, error) {
	size += len(path)
	if size < largeWrite {
		return call(ctx, s, verb, path, request)
	}
	var none T
	limit := &s.sizeLimit
	select {
	case limit.turn <- struct{}{}:
		defer func() { <-limit.turn }()
	case <-ctx.Done():
		return none, fmt.Errorf("%s %s: %w", verb, withoutURL(path), ctx.Err())
	}
	if limit.exceededBy(size) {
		return none, fmt.Errorf("%s %s: %w", verb, withoutURL(path), serverLimitError{size})
	}
	value, err := call(ctx, s, verb, path, request)
	switch {
	case errors.Is(err, ErrInterrupted):
		limit.drops = append(limit.drops, droppedWrite{size, time.Now()})
		err = fmt.Errorf("%w, perhaps because %d bytes are over the server's jute.maxbuffer", err, size)
	case err == nil:
		limit.drops = slices.DeleteFunc(limit.drops, func(d droppedWrite) bool { return d.size <= size })
	}
	return value, err
}

func (l *sizeLimit) exceededBy(size int) bool {
	l.drops = slices.DeleteFunc(l.drops, func(d droppedWrite) bool { return time.Since(d.at) > dropMemory })
	count := 0
	for _, d := range l.drops {
		if d.size <= size {
			count++
		}
	}
	return count >= maxDrops
}

// serverLimitError is ErrTooLarge for a limit that is lower than ours.
type serverLimitError struct{ size int }

func (e serverLimitError) Error() string {
	return fmt.Sprintf("%d bytes are too much for this ensemble, which closed the connection on %d such writes; write less, or raise jute.maxbuffer on every server", e.size, maxDrops)
}

func (serverLimitError) Is(target error) bool { return target == ErrTooLarge }
