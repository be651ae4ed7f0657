package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

const fleetTimeout = 30 * time.Second

// Ensemble is one that the sidecar reads.
type Ensemble struct {
	fleet.Source
	HasCredentials bool
}

// withFleet lets one request at a time read ZooKeeper. That bounds what open tabs and
// scrapers can cost this process and the ensemble. If an ensemble is unreachable, it reads
// the others and then fails.
func (s *Server) withFleet(ctx context.Context, read func(context.Context, fleet.Reader) error) error {
	s.readingFleet.Lock()
	defer s.readingFleet.Unlock()
	ctx, cancel := context.WithTimeout(ctx, fleetTimeout)
	defer cancel()
	var reader fleet.Reader
	var unreached error
	for i, e := range s.opts.Ensembles() {
		if session := e.Client.Current(); session != nil {
			reader.Ensembles = append(reader.Ensembles, fleet.Ensemble{Name: e.Name, Further: i > 0, Session: session, Layout: e.Layout})
		} else {
			unreached = fleet.Join(unreached, api.Errorf(http.StatusServiceUnavailable, "ensemble %s is unreachable, so what only it has is missing", e.Name))
		}
	}
	if len(reader.Ensembles) == 0 {
		return api.Errorf(http.StatusServiceUnavailable, "the fleet cannot be read while ZooKeeper is unreachable")
	}
	return fleet.Join(unreached, read(ctx, reader))
}
