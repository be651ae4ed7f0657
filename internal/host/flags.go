package host

import (
	"errors"
	"log/slog"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/state"
)

func (h *Host) serviceFlag(cfg config.Service) state.Flag {
	return state.Flag{Dir: h.opts.StateDir, Environment: h.opts.Environment, Service: cfg.Name, Port: flagPort(cfg.Container, cfg.Port)}
}

// flagPort gives all containers of a service one flag, because a container's port may change at each start.
func flagPort(container string, port uint16) uint16 {
	if container != "" {
		return 0
	}
	return port
}

// hostFlag is for the maintenance of all services. The caller holds mu.
func (h *Host) hostFlag() state.Flag {
	return state.Flag{Dir: h.opts.StateDir, Environment: h.opts.Environment, Admin: h.settings.Admin}
}

// loadHostFlag reads the maintenance of all services. The caller holds mu.
func (h *Host) loadHostFlag() {
	h.flag = new(h.hostFlag())
	order, err := h.flag.Load()
	if err != nil {
		h.log.Warn("taking an unreadable maintenance flag to be on; `zksidecar maint off` clears it", "cause", err)
	}
	h.orders.Maintenance = order
}

func (s *service) loadFlag() {
	order, err := s.flag.Load()
	if err != nil {
		s.log.Warn("taking an unreadable maintenance flag to be on; `zksidecar status` shows how to clear it", "cause", err)
	} else if order != nil {
		s.log.Warn("in maintenance; `zksidecar status` shows how to end it", "reason", order.Reason)
	}
	s.SetMaintenance(order)
}

// moveFlags saves each maintenance where a restart with the present settings will look for it.
// The caller holds mu.
func (h *Host) moveFlags() {
	moveFlag(h.flag, h.hostFlag(), h.orders.Maintenance, h.log)
	for _, s := range h.services {
		moveFlag(&s.flag, h.serviceFlag(s.Config()), s.State().Maintenance, s.log)
	}
}

func moveFlag(flag *state.Flag, to state.Flag, order *state.Maintenance, log *slog.Logger) {
	from := *flag
	*flag = to
	if order == nil || from == to {
		return
	}
	if err := errors.Join(to.Save(order), from.Save(nil)); err != nil {
		log.Warn("the maintenance flag did not move with the settings, so a restart may end it; check --state-dir", "cause", err)
	}
}
