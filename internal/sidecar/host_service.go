package sidecar

import (
	"context"
	"log/slog"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/hostservice"
)

// hostService is a service beside the sidecar, with the means to end its Run.
type hostService struct {
	*hostservice.Service
	log      *slog.Logger
	lifetime context.Context
	cancel   context.CancelFunc
	done     chan struct{} // closed when Run has returned
	// listedElsewhere says that the process before this one listed it at another address.
	listedElsewhere bool
}

func (s *Sidecar) newHostService(cfg config.Service) *hostService {
	opts := hostservice.Options{Client: s.client, Layout: s.cfg.Layout, Resolver: s.resolver, StateDir: s.cfg.StateDir, ExtraCAs: s.upstreamCAs.Load}
	h := &hostService{Service: hostservice.New(cfg, opts, s.log), log: s.log.With("service", cfg.Name), done: make(chan struct{})}
	h.lifetime, h.cancel = context.WithCancel(s.lifetime)
	return h
}

func (s *Sidecar) runService(h *hostService) {
	s.running.Go(func() {
		defer close(h.done)
		h.Run(h.lifetime)
	})
}
