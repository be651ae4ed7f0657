package sidecar

import (
	"context"
	"errors"

	"github.com/zksidecar/zksidecar/internal/host"
)

// obey runs a command that changes the operators' orders.
func (s *Sidecar) obey(command func() error) error {
	s.endTrial()
	return s.life.whileInCharge(command)
}

// Drain implements admin.Sidecar.
func (s *Sidecar) Drain(ctx context.Context, name string, final bool) error {
	for {
		var draining host.Draining
		err := s.obey(func() (err error) {
			draining, err = s.host.Drain(name, final)
			return err
		})
		if err != nil {
			return err
		}
		// An upgrade stops the services. Whichever process then has them goes on with the drain.
		if err := draining.Await(ctx); !errors.Is(err, host.ErrInterrupted) {
			return err
		}
	}
}

// Resume implements admin.Sidecar.
func (s *Sidecar) Resume(name string) error {
	return s.obey(func() error { return s.host.Resume(name) })
}

// SetMaintenance implements admin.Sidecar.
func (s *Sidecar) SetMaintenance(name string, on bool, reason string) error {
	return s.obey(func() error { return s.host.SetMaintenance(name, on, reason) })
}

// Heartbeat implements admin.Sidecar.
func (s *Sidecar) Heartbeat(name string) error {
	return s.life.whileInCharge(func() error { return s.host.Heartbeat(name) })
}
