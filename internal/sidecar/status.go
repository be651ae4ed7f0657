package sidecar

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// Status implements admin.Sidecar.
func (s *Sidecar) Status() admin.Status {
	status := admin.Status{
		Version: s.opts.Version, Started: s.started, Session: s.sessionStatus(),
		Listeners: s.listeners(), Upstreams: []admin.Upstream{}, Domains: s.cfg.DNS.Domains,
		DNSForward: append([]netip.AddrPort{}, s.cfg.DNS.Forward...), DNSToProxy: append([]string{}, s.cfg.DNS.ToProxy...),
		DubboRoot: s.cfg.Roots.Dubbo, CuratorRoot: s.cfg.Roots.Curator,
		Services: []admin.HostService{}, Followed: s.followed(), Events: s.journal.Recent(),
		Collisions: s.catalog.Collisions(), RegistryProblem: s.tracker.Problem(),
	}
	for _, h := range s.services() {
		status.Services = append(status.Services, h.status(status.Session))
	}
	for _, upstream := range s.cfg.Balancer.Upstreams {
		status.Upstreams = append(status.Upstreams, admin.Upstream(upstream))
	}
	status.Headline = headline(status)
	return status
}

func (s *Sidecar) followed() []admin.Followed {
	traffic := map[string][]admin.Traffic{}
	for _, t := range s.balancer.Traffic() {
		traffic[t.Service] = append(traffic[t.Service], admin.Traffic{Address: t.Addr, Requests: t.Requests, Failures: t.Failures, EjectedUntil: t.EjectedUntil})
	}
	list := []admin.Followed{}
	for _, snap := range s.catalog.Snapshots() {
		followed := admin.NewFollowed(snap)
		followed.Traffic = traffic[snap.Name]
		list = append(list, followed)
	}
	return list
}

func (s *Sidecar) sessionStatus() admin.Session {
	now := s.client.Status()
	status := admin.Session{
		Ensemble: s.cfg.Session.Ensemble.String(), State: now.State, Since: now.Since, Server: now.Server,
		TimeoutMillis: now.Timeout.Milliseconds(), Sessions: now.Sessions, Connections: now.Connections,
	}
	if now.ID != 0 {
		status.ID = fmt.Sprintf("%#x", uint64(now.ID))
	}
	if now.Problem != nil {
		status.Problem = now.Problem.Error()
	}
	return status
}

// headline leads with the first service that is not getting traffic.
func headline(status admin.Status) string {
	var names []string
	for _, service := range status.Services {
		if service.Phase != admin.Registered || len(status.Services) == 1 {
			return service.Summary
		}
		names = append(names, service.Name)
	}
	switch {
	case len(names) > 0:
		return fmt.Sprintf("All %d services are registered: %s.", len(names), strings.Join(names, ", "))
	case status.Session.State != session.Connected:
		return "This sidecar registers no service, and serves the last known peers: " + away(status.Session) + "."
	case status.RegistryProblem != "":
		return "This sidecar registers no service, and cannot read all of the registry: " + status.RegistryProblem + "."
	default:
		return "This sidecar registers no service; it only finds others."
	}
}

func away(zk admin.Session) string {
	return fmt.Sprintf("ZooKeeper is unreachable (%s)", cmp.Or(zk.Problem, "no server has answered yet"))
}

func (h *hosted) status(zk admin.Session) admin.HostService {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := admin.HostService{
		Name: h.name, Port: h.cfg.Port, Protocol: h.cfg.Protocol, Weight: h.cfg.Weight,
		Address: h.addr, AddressSource: h.addrWhy, Checks: h.monitor.Results(), Nodes: []string{},
	}
	var standing registry.Standing
	if h.registrar != nil {
		standing = h.registrar.Standing()
	}
	status.Nodes = append(status.Nodes, standing.Nodes...)
	status.Deregistered, status.Ruling = standing.Removed, standing.Ruling.String()
	if standing.Problem != nil {
		status.Problem = standing.Problem.Error()
	}

	var cause string
	status.Phase, cause = h.phase(status, standing, zk)
	switch listed := len(status.Nodes) > 0; {
	case status.Phase == admin.Registered && status.Ruling != "":
		status.Summary = fmt.Sprintf("%s is registered at %s with %s.", h.name, h.addr, status.Ruling)
	case status.Phase == admin.Registered && status.Weight == 0:
		status.Summary = fmt.Sprintf("%s is registered at %s with weight 0, and gets traffic only if no instance has weight.", h.name, h.addr)
	case status.Phase == admin.Registered:
		status.Summary = fmt.Sprintf("%s is getting traffic at %s.", h.name, h.addr)
	case listed && zk.State != session.Connected && status.Phase != admin.Unconfirmed:
		status.Summary = fmt.Sprintf("%s may still be getting traffic, although %s: %s.", h.name, cause, away(zk))
	case listed && status.Problem != "" && status.Phase != admin.Unconfirmed && status.Phase != admin.Disabled:
		status.Summary = fmt.Sprintf("%s may still be getting traffic, although %s: %s.", h.name, cause, status.Problem)
	case listed && status.Phase == admin.Unconfirmed:
		status.Summary = fmt.Sprintf("%s gets traffic only from peers that already know it: %s.", h.name, cause)
	default:
		status.Summary = fmt.Sprintf("%s is not getting traffic: %s.", h.name, cause)
	}
	return status
}

// phase gives the first thing that stands between the service and its traffic.
func (h *hosted) phase(status admin.HostService, standing registry.Standing, zk admin.Session) (phase admin.Phase, cause string) {
	switch {
	case h.retired:
		return admin.Stopping, "it is stopping"
	case h.maintenance != nil:
		return admin.InMaintenance, fmt.Sprintf("it is in maintenance (%s), which `zksidecar maint off` ends", cmp.Or(h.maintenance.Reason, "no reason given"))
	case h.drained:
		return admin.Drained, "it is drained, which `zksidecar resume` ends"
	case h.health == healthcheck.Failing:
		return admin.Unhealthy, checkCause(status.Checks)
	case zk.State != session.Connected:
		return admin.Unconfirmed, away(zk)
	case h.health == healthcheck.Unknown:
		return admin.Starting, checkCause(status.Checks)
	case len(status.Nodes) == 0:
		return admin.Unconfirmed, cmp.Or(status.Problem, "ZooKeeper has yet to take its node")
	case standing.Ruling.Disabled:
		return admin.Disabled, "it is " + standing.Ruling.String()
	default:
		return admin.Registered, ""
	}
}

func checkCause(checks []healthcheck.Result) string {
	i := slices.IndexFunc(checks, func(r healthcheck.Result) bool { return r.Health != healthcheck.Passing && !r.Passed && !r.At.IsZero() })
	if i < 0 {
		return "its checks have yet to pass often enough in a row"
	}
	return fmt.Sprintf("the check %s fails (%s)", checks[i].Check, checks[i].Output)
}
