package docker

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
)

// The labels that choose among the addresses which the engine has given to a container.
const (
	portKey    = "port"
	networkKey = "network"
)

// Services gives the services of the settings, and then those of the containers. Of two at one
// address, the first stays. skipped says why each other container has none.
func Services(cfg *config.Config, containers []Container) (services []config.Service, skipped []api.SkippedContainer) {
	services = slices.Clone(cfg.Services)
	for _, c := range containers {
		s, err := c.service(cfg)
		if err == nil && slices.ContainsFunc(services, s.Repeats) {
			err = fmt.Errorf("this sidecar already registers %s at its address", s.Name)
		}
		if err == nil && c.NetworkMode.IsHost() && c.whyOut() == "" {
			err = c.checkOwnsPort(s.Port, cfg.Advertise())
		}
		if err != nil {
			skipped = append(skipped, api.SkippedContainer{Name: c.Name, Problem: err.Error(), Misconfigured: !errors.Is(err, errNotListening)})
		} else if why := c.whyOut(); why != "" {
			skipped = append(skipped, api.SkippedContainer{Name: c.Name, Problem: why})
		} else {
			services = append(services, s)
		}
	}
	return services, skipped
}

// whyOut says why the container must get no traffic now, whatever its checks say.
func (c Container) whyOut() string {
	switch {
	case !c.StoppingUntil.IsZero():
		return "it is stopping"
	case c.Paused:
		return "it is paused"
	case c.Health == container.Unhealthy:
		return "Docker says that it is unhealthy"
	case c.Health == container.Starting:
		return "its Docker health check has yet to pass"
	case c.Unconfirmed:
		return "its checks failed while Docker was unreachable"
	default:
		return ""
	}
}

func (c Container) service(cfg *config.Config) (config.Service, error) {
	at, err := c.address(cfg.Advertise())
	if err != nil {
		return config.Service{}, err
	}
	labels := maps.Clone(c.Labels)
	delete(labels, portKey)
	delete(labels, networkKey)
	s, err := cfg.ContainerService(c.Name, labels, at)
	if err == nil && s.Exclusive && c.mayMoveFrom(at) {
		return config.Service{}, errMayMove
	}
	s.ContainerStarted, _ = time.Parse(time.RFC3339Nano, c.Started) // without it, a warm-up begins again
	return s, err
}

// An earlier primary is known by its address. At a new one it would take over, and later writes would be lost.
var errMayMove = errors.New("it is exclusive, so it needs the same address after a restart; publish it at a fixed port, such as -p 5432:5432, or give it a fixed --ip")

func (c Container) mayMoveFrom(at netip.AddrPort) bool {
	isOwn := slices.Contains(slices.Collect(maps.Values(c.Networks)), at.Addr())
	return slices.Contains(c.ChosenAddrs, at.Addr()) || !isOwn && slices.Contains(c.ChosenPorts, at.Port())
}

// address is where callers reach the container. An invalid IP in it stands for this host's address,
// which is host unless the sidecar is to choose it.
func (c Container) address(host netip.Addr) (netip.AddrPort, error) {
	port, err := c.port()
	if err != nil {
		return netip.AddrPort{}, err
	}
	switch name := c.Labels[networkKey]; {
	case name != "" && !c.Networks[name].IsValid():
		return netip.AddrPort{}, fmt.Errorf("it has no address on the network %.60q", name)
	case name != "":
		return netip.AddrPortFrom(c.Networks[name], port), nil
	case c.NetworkMode.IsHost():
		return netip.AddrPortFrom(netip.Addr{}, port), nil
	case c.NetworkMode.IsContainer():
		return netip.AddrPort{}, errors.New("it uses the network of another container; put the labels on that one")
	case len(c.Ports[port]) > 0:
		return published(c.Ports[port], host)
	}
	addr, err := c.ownAddress()
	return netip.AddrPortFrom(addr, port), err
}

// port is the port inside the container.
func (c Container) port() (uint16, error) {
	if text, given := c.Labels[portKey]; given {
		port, ok := parsePort(text)
		if !ok {
			return 0, fmt.Errorf("%s%s is %.20q; give the number of the port inside the container", config.LabelPrefix, portKey, text)
		}
		return port, c.checkNotHostPort(port)
	}
	ports := slices.Collect(maps.Keys(c.Ports))
	if open := slices.DeleteFunc(slices.Clone(ports), func(port uint16) bool { return len(c.Ports[port]) == 0 }); len(open) > 0 {
		ports = open
	}
	if len(ports) != 1 {
		return 0, fmt.Errorf("it has %d TCP ports; add the label %s%s", len(ports), config.LabelPrefix, portKey)
	}
	return ports[0], nil
}

// checkNotHostPort refuses the wrong side of -p 8080:80.
func (c Container) checkNotHostPort(port uint16) error {
	if _, exposed := c.Ports[port]; exposed {
		return nil
	}
	for _, inside := range slices.Sorted(maps.Keys(c.Ports)) {
		if slices.ContainsFunc(c.Ports[inside], func(at netip.AddrPort) bool { return at.Port() == port }) {
			return fmt.Errorf("%s%s is the published port %d; give the port inside the container, %d", config.LabelPrefix, portKey, port, inside)
		}
	}
	return nil
}

// published prefers a port on this host's address. A random port may differ between IPv4 and IPv6.
func published(bindings []netip.AddrPort, host netip.Addr) (netip.AddrPort, error) {
	for _, at := range bindings {
		if at.Addr() == host || at.Addr().IsUnspecified() && at.Addr().Is6() == host.Is6() {
			return netip.AddrPortFrom(netip.Addr{}, at.Port()), nil
		}
	}
	for _, at := range bindings {
		if !at.Addr().IsUnspecified() && !at.Addr().IsLoopback() {
			return at, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("its port is published only at %s, which callers cannot reach; publish it on this host's address, or add the label %s%s",
		bindings[0], config.LabelPrefix, networkKey)
}

// ownAddress prefers the network that the container was created on, so that connecting it to
// another moves nothing.
func (c Container) ownAddress() (netip.Addr, error) {
	first := string(c.NetworkMode)
	if c.NetworkMode.IsDefault() {
		first = "bridge"
	}
	names := slices.Sorted(maps.Keys(c.Networks))
	switch {
	case c.Networks[first].IsValid():
		return c.Networks[first], nil
	case len(names) == 0:
		return netip.Addr{}, errors.New("it is on no network")
	default:
		return c.Networks[names[0]], nil
	}
}
