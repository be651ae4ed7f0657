package admin

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// A program may count or draw an ID for each of its requests. Within repeatPeriod, only the first
	// such call of a user to one name is logged above the level debug.
	repeatPeriod = time.Minute
	// maxRepeats bounds the names that are remembered.
	maxRepeats = 1000
)

// repeats remembers the calls of the present period.
type repeats struct {
	mu    sync.Mutex
	since time.Time
	seen  map[string]bool
}

func (p *repeats) level(r *http.Request, now time.Time) slog.Level {
	if !strings.HasPrefix(r.URL.Path, "/v1/counters/") && !strings.HasPrefix(r.URL.Path, "/v1/ids/") {
		return slog.LevelInfo
	}
	call := callerOf(r).name + " " + r.URL.Path
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.since) >= repeatPeriod || len(p.seen) >= maxRepeats {
		p.since, p.seen = now, map[string]bool{}
	}
	if p.seen[call] {
		return slog.LevelDebug
	}
	p.seen[call] = true
	return slog.LevelInfo
}

// logged names the user of each change. It leaves out what only renews a lease or a check.
func (s *Server) logged(rt route) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case rt.access == control:
			// This comes first, so that the lines about its effects follow it.
			s.log.Info("a command has arrived", changeOf(r)...)
		case rt.access == credentials && r.Method != http.MethodGet && r.Method != http.MethodHead && rt.pattern != renewLockPattern:
			err := rt.handle(w, r)
			if err == nil || statusOf(err) == http.StatusGatewayTimeout {
				s.opts.RecipeLog.Log(r.Context(), s.repeats.level(r, time.Now()), "changed through the API", append(changeOf(r), "confirmed", err == nil)...)
			}
			return err
		}
		return rt.handle(w, r)
	}
}

// changeOf leaves out the query, in which a lease is a secret.
func changeOf(r *http.Request) []any {
	attributes := []any{"request", r.Method + " " + r.URL.Path, "user", callerOf(r).name}
	if service := hostService(r); service != "" {
		attributes = append(attributes, "service", service)
	}
	return attributes
}
