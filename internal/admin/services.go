package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 10 * time.Minute
)

func (s *Server) services(w http.ResponseWriter, r *http.Request) error {
	// No service has this name. Asking for it waits for the first list of names.
	if _, err := s.opts.Catalog.Lookup(r.Context(), ""); errors.Is(err, catalog.ErrUnavailable) {
		return err
	}
	names, _ := s.opts.Catalog.Names()
	return reply(w, api.NewServices(names))
}

func (s *Server) lookup(r *http.Request) (*catalog.Selection, error) {
	name := catalog.PlainName(r.PathValue("name"), s.opts.Domains())
	chosen, err := s.opts.Catalog.AwaitResolve(r.Context(), name, catalog.Request{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return chosen, nil
}

// service with ?index=N waits until the index is another. A name that stands for
// nothing counts as index 0, so that a caller can wait for it to appear.
func (s *Server) service(w http.ResponseWriter, r *http.Request) error {
	seen, wait, err := blockingQuery(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	for {
		changed := s.opts.Catalog.Changed()
		chosen, err := s.lookup(r)
		unchanged := (err != nil && seen == 0) || (err == nil && seen == chosen.Snapshot.Index)
		switch {
		case unchanged && ctx.Err() == nil:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		case err != nil:
			return err
		default:
			return reply(w, api.NewService(chosen))
		}
	}
}

// blockingQuery reads ?index=N&wait=D. Without an index the wait is zero.
func blockingQuery(r *http.Request) (index uint64, wait time.Duration, err error) {
	query := r.URL.Query()
	wait = defaultWait
	if query.Has("wait") {
		wait, err = time.ParseDuration(query.Get("wait"))
		if err != nil || wait < 0 || wait > maxWait {
			return 0, 0, api.Errorf(http.StatusBadRequest, "wait must be a duration like 30s, of at most %v", maxWait)
		}
	}
	if !query.Has("index") {
		return 0, 0, nil
	}
	index, err = strconv.ParseUint(query.Get("index"), 10, 64)
	if err != nil {
		return 0, 0, api.Errorf(http.StatusBadRequest, "index must be 0 or the number in an earlier reply")
	}
	return index, wait, nil
}

func (s *Server) pick(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.lookup(r)
	if err != nil {
		return err
	}
	i := chosen.Draw()
	if i < 0 {
		return api.Errorf(http.StatusServiceUnavailable, "%s has no instance%s", chosen.Snapshot.Name, chosen.WhyEmpty())
	}
	return reply(w, api.NewInstance(chosen.Endpoints[i]))
}
