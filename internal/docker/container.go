// Package docker turns this host's labelled containers into host services. A Watcher follows the
// engine, and Services decides without I/O what each container registers.
package docker

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/internal/config"
)

// stopMargin is how long a container may run on after its stop signal and its stop timeout. It is
// then taken to have ignored the signal, as it may after `docker kill --signal`.
const stopMargin = time.Minute

// Container is what the engine says of a running container. It passes to the next process in an
// upgrade, so a field may be added but never changed.
type Container struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Labels has the keys without config.LabelPrefix.
	Labels map[string]string `json:"labels"`
	// Started tells one run of the container from the next.
	Started string                 `json:"started"`
	Paused  bool                   `json:"paused"`
	Health  container.HealthStatus `json:"health"`

	NetworkMode container.NetworkMode `json:"network_mode"`
	// Networks has its address on each network.
	Networks map[string]netip.Addr `json:"networks"`
	// Ports has each exposed TCP port, and where it is published.
	Ports map[uint16][]netip.AddrPort `json:"ports"`
	// ChosenAddrs and ChosenPorts are those of Networks and Ports that the engine has chosen. They may differ after a restart.
	ChosenAddrs []netip.Addr `json:"chosen_addrs,omitempty"`
	ChosenPorts []uint16     `json:"chosen_ports,omitempty"`
	// Listeners are those on its port, if it is on the host's network.
	Listeners []Listener `json:"listeners,omitempty"`

	StopSignal  syscall.Signal `json:"stop_signal"`
	StopTimeout time.Duration  `json:"stop_timeout"`
	// StoppingUntil is zero unless it has been told to stop.
	StoppingUntil time.Time `json:"stopping_until,omitzero"`
	// Unconfirmed says that its checks failed while the engine was unreachable. Another container
	// may have its address by now.
	Unconfirmed bool `json:"unconfirmed"`
}

// isMeant reports whether a container asks to be registered. `docker compose run` copies a
// service's labels to a container that is meant for one job.
func isMeant(labels map[string]string) bool {
	if labels["com.docker.compose.oneoff"] == "True" {
		return false
	}
	for key := range labels {
		if strings.HasPrefix(key, config.LabelPrefix) {
			return true
		}
	}
	return false
}

// describe reports false for a container that does not run, or is not meant to be registered.
func describe(found container.InspectResponse) (Container, bool) {
	if found.State == nil || !found.State.Running || found.State.Restarting || found.Config == nil || !isMeant(found.Config.Labels) {
		return Container{}, false
	}
	c := Container{
		ID:         found.ID,
		Name:       strings.TrimPrefix(found.Name, "/"),
		Labels:     map[string]string{},
		Started:    found.State.StartedAt,
		Paused:     found.State.Paused,
		Networks:   map[string]netip.Addr{},
		Ports:      map[uint16][]netip.AddrPort{},
		StopSignal: cmp.Or(parseSignal(found.Config.StopSignal), syscall.SIGTERM),
	}
	for label, value := range found.Config.Labels {
		if key, ours := strings.CutPrefix(label, config.LabelPrefix); ours {
			c.Labels[key] = value
		}
	}
	if found.State.Health != nil {
		c.Health = found.State.Health.Status
	}
	if found.Config.StopTimeout != nil {
		c.StopTimeout = time.Duration(max(0, *found.Config.StopTimeout)) * time.Second
	}
	if found.HostConfig != nil {
		c.NetworkMode = found.HostConfig.NetworkMode
	}
	for port := range found.Config.ExposedPorts {
		c.addPort(port, nil)
	}
	if found.NetworkSettings != nil {
		c.addNetworks(found.NetworkSettings)
	}
	if found.HostConfig != nil {
		c.addChosenPorts(found.HostConfig)
	}
	return c, true
}

func (c *Container) addNetworks(settings *container.NetworkSettings) {
	for port, bindings := range settings.Ports {
		c.addPort(port, bindings)
	}
	for name, endpoint := range settings.Networks {
		if endpoint != nil && cmp.Or(endpoint.IPAddress, endpoint.GlobalIPv6Address).IsValid() {
			c.Networks[name] = cmp.Or(endpoint.IPAddress, endpoint.GlobalIPv6Address)
			if fixed := endpoint.IPAMConfig; fixed == nil || fixed.IPv4Address != c.Networks[name] && fixed.IPv6Address != c.Networks[name] {
				c.ChosenAddrs = append(c.ChosenAddrs, c.Networks[name])
			}
		}
	}
	slices.SortFunc(c.ChosenAddrs, netip.Addr.Compare)
}

// addChosenPorts finds those of "-P", "-p 80" and "-p 8000-8010:80".
func (c *Container) addChosenPorts(asked *container.HostConfig) {
	fixed := map[uint16]bool{}
	for _, bindings := range asked.PortBindings {
		for _, binding := range bindings {
			if number, ok := parsePort(binding.HostPort); ok {
				fixed[number] = true
			}
		}
	}
	for _, published := range c.Ports {
		for _, at := range published {
			if !fixed[at.Port()] {
				c.ChosenPorts = append(c.ChosenPorts, at.Port())
			}
		}
	}
	slices.Sort(c.ChosenPorts)
}

func (c *Container) addPort(port network.Port, bindings []network.PortBinding) {
	if port.Proto() != network.TCP {
		return
	}
	var published []netip.AddrPort
	for _, binding := range bindings {
		if number, ok := parsePort(binding.HostPort); ok {
			published = append(published, netip.AddrPortFrom(cmp.Or(binding.HostIP, netip.IPv4Unspecified()), number))
		}
	}
	c.Ports[port.Num()] = published
}

// after adds to a fresh description what is known from before, and the engine does not repeat.
func (c Container) after(old Container, now time.Time) Container {
	if c.Started != old.Started {
		return c
	}
	if now.Before(old.StoppingUntil) {
		c.StoppingUntil = old.StoppingUntil
	}
	// An engine that restarts may begin the health checks of a running container again.
	if c.Health == container.Starting {
		c.Health = old.Health
	}
	return c
}

// afterSignal notes a signal that stops the container. Any other may only make it reload.
func (c Container) afterSignal(signal string, now time.Time) Container {
	if sig := parseSignal(signal); sig == c.StopSignal || sig == syscall.SIGKILL {
		c.StoppingUntil = now.Add(c.StopTimeout + stopMargin)
	}
	return c
}

// parseSignal reads a number or a name, and gives zero for anything else.
func parseSignal(text string) syscall.Signal {
	if number, err := strconv.Atoi(text); err == nil {
		return syscall.Signal(number)
	}
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
}

func parsePort(text string) (port uint16, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return uint16(number), err == nil && number != 0
}
