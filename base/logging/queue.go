package logging

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// atomicWrite is the most that a Linux pipe takes in one piece. The supervised
	// command writes to the same pipe, and its output must not land inside a line.
	atomicWrite = 4096
	// keptBuffer is the largest buffer that is used again, so a burst's memory is freed.
	keptBuffer = 256 << 10
	// fullPipeRetry is the pause after a non-blocking pipe was found full.
	fullPipeRetry = 5 * time.Millisecond
)

// queue holds whole lines until its one reader has written them.
type queue struct {
	out io.Writer
	// ready receives when lines may have been added.
	ready chan struct{}
	// writes counts the calls to out that made progress, and dropped the lines lost.
	writes, dropped atomic.Uint64

	mu    sync.Mutex
	lines []byte
	spare []byte // used by the reader alone
}

// queueWriter takes one line in each call, which is how slog's handlers write.
type queueWriter struct {
	*queue
	limit int
}

// Write never waits for out. It drops the line if limit bytes are already waiting.
func (w queueWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.lines) >= w.limit {
		w.dropped.Add(1)
		return len(line), nil
	}
	w.lines = append(w.lines, line...)
	select {
	case w.ready <- struct{}{}:
	default:
	}
	return len(line), nil
}

// flush writes the lines that are waiting, and reports whether there were any and all
// were written. Those that fail count as dropped.
func (q *queue) flush() (written bool) {
	q.mu.Lock()
	batch := q.lines
	q.lines, q.spare = q.spare[:0], nil
	q.mu.Unlock()
	if cap(batch) <= keptBuffer {
		q.spare = batch
	}
	for rest := batch; len(rest) > 0; {
		n, err := q.out.Write(firstLines(rest))
		rest = rest[n:]
		if n > 0 {
			q.writes.Add(1)
		}
		// Node.js makes the pipe that it shares with us non-blocking.
		if errors.Is(err, syscall.EAGAIN) {
			time.Sleep(fullPipeRetry)
		} else if err != nil {
			q.dropped.Add(uint64(bytes.Count(rest, []byte("\n"))))
			return false
		}
	}
	return len(batch) > 0
}

// firstLines returns the whole lines that fit in one atomic write, or a part of a longer line.
func firstLines(text []byte) []byte {
	text = text[:min(len(text), atomicWrite)]
	if end := bytes.LastIndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return text
}
