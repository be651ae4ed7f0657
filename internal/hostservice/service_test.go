package hostservice

import (
	"log/slog"
	"testing"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/session"
)

func TestResumeWaitsForTheChecksToPassAgain(t *testing.T) {
	s := New(config.Service{}, Options{}, slog.New(slog.DiscardHandler))
	old := s.monitor
	s.observe(old, healthcheck.Passing)
	s.Drain()
	s.Resume()
	s.observe(old, healthcheck.Passing) // a probe that began before Resume
	if got := s.Status(api.Session{State: session.Connected}); got.Phase != api.Starting {
		t.Fatalf("the phase is %s (%s), want %s", got.Phase, got.Summary, api.Starting)
	}
}
