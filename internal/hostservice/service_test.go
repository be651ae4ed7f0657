package hostservice

import (
	"log/slog"
	"testing"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
)

func TestResumeWaitsForTheChecksToPassAgain(t *testing.T) {
	s := New(config.Service{}, Options{}, slog.New(slog.DiscardHandler))
	old := s.monitor
	s.observe(old, healthcheck.Passing)
	s.Drain(false)
	s.Resume()
	s.observe(old, healthcheck.Passing) // a probe that began before Resume
	if got := s.Status(api.Session{State: session.Connected}); got.Phase != api.Starting {
		t.Fatalf("the phase is %s (%s), want %s", got.Phase, got.Summary, api.Starting)
	}
}

func TestWhichRegistrationsAreReady(t *testing.T) {
	nodes := []string{"node"}
	for name, c := range map[string]struct {
		registration registrar.Status
		ready        bool
	}{
		"registered":       {registrar.Status{Nodes: nodes, Confirmed: true}, true},
		"in an outage":     {registrar.Status{Nodes: nodes}, true},
		"disabled":         {registrar.Status{Nodes: nodes, Confirmed: true, Override: registrar.AppliedRule{Disabled: true}}, true},
		"standby":          {registrar.Status{Role: registrar.RoleStandby, Confirmed: true}, true},
		"replica":          {registrar.Status{Role: registrar.RoleReplica, Confirmed: true}, true},
		"vouching":         {registrar.Status{Role: registrar.RoleVouching, Confirmed: true}, true},
		"fenced":           {registrar.Status{Role: registrar.RoleFenced, Confirmed: true}, false},
		"taken out":        {registrar.Status{Confirmed: true}, false},
		"one node refused": {registrar.Status{Nodes: nodes, Problem: session.ErrNoAuth}, false},
	} {
		if got := isInPlace(c.registration); got != c.ready {
			t.Errorf("%s: ready is %t", name, got)
		}
	}
}
