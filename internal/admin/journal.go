package admin

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	journalLength = 100
	// maxDetail bounds a value, which may be text from a service or the registry.
	maxDetail = 500
)

// Event is one change of state, as it was logged.
type Event struct {
	Time time.Time `json:"time"`
	// Level is info, warn or error.
	Level   string   `json:"level"`
	Message string   `json:"message"`
	Details []Detail `json:"details"`
}

// Detail is one attribute of an Event.
type Detail struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Journal remembers the latest log lines, whatever --log-level says. The parts
// log changes of state and nothing else, so these are the recent events.
type Journal struct {
	mu     sync.Mutex
	events []Event
}

// Tee returns a logger that writes to both log and the journal.
func (j *Journal) Tee(log *slog.Logger) *slog.Logger {
	return slog.New(slog.NewMultiHandler(log.Handler(), journalHandler{journal: j}))
}

// Recent lists the events, newest first.
func (j *Journal) Recent() []Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	events := append([]Event{}, j.events...)
	slices.Reverse(events)
	return events
}

func (j *Journal) add(event Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events[max(0, len(j.events)+1-journalLength):], event)
}

type journalHandler struct {
	journal *Journal
	group   string
	details []Detail
}

func (journalHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h journalHandler) Handle(_ context.Context, record slog.Record) error {
	details := append([]Detail{}, h.details...)
	for attr := range record.Attrs {
		details = append(details, h.detail(attr))
	}
	h.journal.add(Event{record.Time, strings.ToLower(record.Level.String()), record.Message, details})
	return nil
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.details = append(slices.Clip(h.details), h.detail(attr))
	}
	return h
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

func (h journalHandler) detail(attr slog.Attr) Detail {
	value := attr.Value.Resolve().String()
	if len(value) > maxDetail {
		value = strings.ToValidUTF8(value[:maxDetail], "") + "…"
	}
	return Detail{h.group + attr.Key, value}
}
