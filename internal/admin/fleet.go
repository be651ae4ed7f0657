package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

const fleetTimeout = 30 * time.Second

// withFleet lets one request at a time read ZooKeeper. That bounds what open tabs and
// scrapers can cost this process and the ensemble.
func (s *Server) withFleet(ctx context.Context, read func(context.Context, fleet.Reader) error) error {
	s.readingFleet.Lock()
	defer s.readingFleet.Unlock()
	ctx, cancel := context.WithTimeout(ctx, fleetTimeout)
	defer cancel()
	session := s.opts.ZooKeeper.Current()
	if session == nil {
		return api.Errorf(http.StatusServiceUnavailable, "the fleet cannot be read while ZooKeeper is unreachable")
	}
	return read(ctx, fleet.Reader{Ensembles: []fleet.Ensemble{{Session: session, Layout: s.opts.Layout}}})
}
