// Package logging writes the sidecar's log without ever blocking a caller. If the
// log's reader stops reading, lines are dropped and counted.
package logging

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// accessLimit holds about 20,000 lines. Events may use more, so that requests never
	// take the room that they need.
	accessLimit = 4 << 20
	eventsLimit = accessLimit + 512<<10
	// Close gives up on a reader that takes nothing for stallTimeout, and on any after closeTimeout.
	stallTimeout = 2 * time.Second
	closeTimeout = 10 * time.Second
)

// Options says how lines are written.
type Options struct {
	JSON bool
	// Level applies to events only, so that it cannot undo --access-log.
	Level slog.Level
	// Journal says that the output is systemd's journal. Only New reads it.
	Journal bool
}

// Log is two loggers that share one output.
type Log struct {
	// Events takes changes of state, and Access takes requests.
	Events, Access *slog.Logger

	level         slog.LevelVar
	useJSON       atomic.Bool
	queue         *queue
	closing, done chan struct{}
}

// New returns a Log that writes nothing until Run is called.
func New(out io.Writer, opts Options) *Log {
	q := &queue{out: out, ready: make(chan struct{}, 1)}
	l := &Log{queue: q, closing: make(chan struct{}), done: make(chan struct{})}
	logger := func(limit int, level slog.Leveler) *slog.Logger {
		var writer io.Writer = queueWriter{q, limit}
		text, json := &slog.HandlerOptions{Level: level}, &slog.HandlerOptions{Level: level}
		if opts.Journal {
			writer = priorityWriter{writer}
			text.ReplaceAttr = withoutTime // JSON keeps it, for the programs that read it
		}
		return slog.New(formatSwitch{slog.NewTextHandler(writer, text), slog.NewJSONHandler(writer, json), &l.useJSON})
	}
	l.Events, l.Access = logger(eventsLimit, &l.level), logger(accessLimit, slog.LevelDebug)
	l.Configure(opts)
	return l
}

// Configure sets how the next lines are written.
func (l *Log) Configure(opts Options) {
	l.level.Set(opts.Level)
	l.useJSON.Store(opts.JSON)
}

// Dropped counts the lines that have been lost.
func (l *Log) Dropped() uint64 { return l.queue.dropped.Load() }

// Run writes lines until Close. It may never return, since a write cannot be interrupted.
func (l *Log) Run() {
	defer close(l.done)
	var reported uint64
	for open := true; open; {
		select {
		case <-l.queue.ready:
		case <-l.closing:
			open = false
		}
		for l.queue.flush() {
			if dropped := l.Dropped(); dropped > reported {
				l.Events.Error("log lines were dropped, because standard error did not take them", "lines", dropped-reported)
				reported = dropped
			}
		}
	}
}

// Close waits until Run has written every line, and reports false if it gave up. A
// further write to the output would then block.
func (l *Log) Close() (flushed bool) {
	close(l.closing)
	for deadline := time.Now().Add(closeTimeout); time.Now().Before(deadline); {
		before := l.queue.writes.Load()
		select {
		case <-l.done:
			return true
		case <-time.After(stallTimeout):
		}
		if l.queue.writes.Load() == before {
			break
		}
	}
	return false
}

// formatSwitch writes each line in the format that is chosen at that moment.
type formatSwitch struct {
	text, json slog.Handler
	useJSON    *atomic.Bool
}

func (h formatSwitch) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h formatSwitch) Handle(ctx context.Context, record slog.Record) error {
	if h.useJSON.Load() {
		return h.json.Handle(ctx, record)
	}
	return h.text.Handle(ctx, record)
}

func (h formatSwitch) WithAttrs(attrs []slog.Attr) slog.Handler {
	return formatSwitch{h.text.WithAttrs(attrs), h.json.WithAttrs(attrs), h.useJSON}
}

func (h formatSwitch) WithGroup(name string) slog.Handler {
	return formatSwitch{h.text.WithGroup(name), h.json.WithGroup(name), h.useJSON}
}
