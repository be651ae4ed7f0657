package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// defaultBridges are the networks that Docker and Podman put containers on.
var defaultBridges = []netip.Prefix{netip.MustParsePrefix("172.17.0.0/16"), netip.MustParsePrefix("10.88.0.0/16")}

// composeBridges is where Docker finds room for further networks. Routed ones may be there too.
var composeBridges = netip.MustParsePrefix("172.16.0.0/12")

var phaseFixes = map[api.Phase]string{
	api.Unhealthy:   "Fix the service, or correct --port and --check.",
	api.Fenced:      "Rebuild it as a replica of the primary. If the service keeps no data, run `zksidecar policy set NAME failback=on`.",
	api.Starting:    "Wait for --rise probes in a row to pass.",
	api.Disabled:    "Run `zksidecar enable NAME ADDRESS`. If the Dubbo console wrote the rule, delete it there.",
	api.Unconfirmed: "Restore the connection to ZooKeeper; the sidecar then registers it by itself.",
}

// hostServices examines what this host offers to others.
func (e *diagnosis) hostServices(ctx context.Context, zk *zkConn) {
	if e.status == nil {
		if zk != nil {
			status := zk.client.Status()
			addr, why := advertise.Choose(status.LocalAddr)
			e.ok("advertise", "Without --advertise, a service here would be registered at %s: %s.", addr, why)
			e.advertised(ctx, "Such a service", addr, status.Server)
		}
		return
	}
	for _, notice := range e.status.Docker.Notices() {
		if notice.Severity == api.Bad {
			e.add(Problem, "docker", notice.Text, "Correct the container's labels, or the sidecar's access to DOCKER_HOST.")
		}
	}
	for _, service := range e.status.Services {
		runsHere := e.sidecarIsHere() && !service.External
		if !runsHere || service.Container != "" || (!e.listensOnLoopback(ctx, service) && !e.checksOtherHost(ctx, service)) {
			e.registration(ctx, service)
		}
		if runsHere && service.Address.IsValid() {
			e.advertised(ctx, service.Name, service.Address.Addr(), e.status.Session.Server)
		}
	}
}

// listensOnLoopback also looks at a registered service, whose checks may have
// been pointed at loopback to make them pass.
func (e *diagnosis) listensOnLoopback(ctx context.Context, service api.HostService) bool {
	outer := advertise.CheckAddress(service.Address.Addr())
	if outer.IsLoopback() || accepts(ctx, outer, service.Port) {
		return false
	}
	// Something in front of the service may take its connections on another port.
	if front := service.Address; front.IsValid() && front.Port() != service.Port && accepts(ctx, front.Addr(), front.Port()) {
		return false
	}
	i := slices.IndexFunc(loopbacks, func(addr netip.Addr) bool { return accepts(ctx, addr, service.Port) })
	if i >= 0 {
		e.add(Problem, "loopback",
			fmt.Sprintf("%s listens on %s only, not on %s, so no other host can reach it.", service.Name, netip.AddrPortFrom(loopbacks[i], service.Port), outer),
			fmt.Sprintf("Make it listen on 0.0.0.0 or %s. If all its callers are on this host, give --advertise %s.", outer, loopbacks[i]))
	}
	return i >= 0
}

func (e *diagnosis) registration(ctx context.Context, service api.HostService) {
	switch {
	case service.Problem == registrar.ErrConflict.Error():
		e.add(Problem, "registration", fmt.Sprintf("Another sidecar also registers %s at %s.", service.Name, service.Address),
			"Stop one of them, or give each its own --advertise or --advertise-port.")
	case service.Problem == registrar.ErrNotExclusive.Error():
		e.add(Problem, "registration", fmt.Sprintf("Another instance of %s is registered beside its primary at %s.", service.Name, service.Address),
			"Give every instance of the service --exclusive, or give the other another name.")
	case strings.HasPrefix(service.Problem, registrar.ErrUnreadableRule.Error()):
		e.add(Problem, "registration", fmt.Sprintf("For %s, %s.", service.Name, service.Problem), "Correct or delete the rule, or let the sidecar read it.")
	case service.Problem != "":
		e.add(Problem, "registration", fmt.Sprintf("The node of %s is not as it should be: %s.", service.Name, service.Problem), aclFix)
	case service.Cause == members.CauseNoTLS:
		e.add(Problem, "registration", fmt.Sprintf("%s has no TLS, which its service requires, so sidecars send it nothing.", service.Name),
			"Give it TLS and --protocol https, or run `zksidecar policy set NAME tls=optional`.")
	case service.Phase == api.Unhealthy && service.External:
		e.add(Problem, "registration", service.Summary, "Fix the service or the network to it, or correct --check and --external.")
	case service.Phase == api.Standby, service.Phase == api.Registered && service.External:
		e.ok("registration", "%s", service.Summary)
	case service.Phase == api.Unhealthy, service.Phase == api.Unconfirmed, service.Phase == api.Fenced:
		e.add(Problem, "registration", service.Summary, phaseFixes[service.Phase])
	case service.Undo != "":
		e.add(Note, "registration", service.Summary, "Run `"+service.Undo+"`.")
	case service.Phase != api.Registered:
		e.add(Note, "registration", service.Summary, phaseFixes[service.Phase])
	case !accepts(ctx, service.Address.Addr(), service.Address.Port()):
		// Some NATs do not turn a connection back to where it came from.
		e.add(Note, "advertise", fmt.Sprintf("%s is registered at %s, which takes no connection from here.", service.Name, service.Address),
			"Try it from another host. If that fails too, correct --advertise and --advertise-port.")
	default:
		e.ok("registration", "%s", service.Summary)
	}
}

// advertised judges an address by where ZooKeeper is, since peers are likely to be there too.
func (e *diagnosis) advertised(ctx context.Context, who string, addr netip.Addr, zkServer string) {
	host, _, _ := net.SplitHostPort(zkServer)
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	zkAddrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return // no ZooKeeper to judge by
	}
	zkAddr := zkAddrs[0].Unmap()
	face, ours := advertise.InterfaceOf(addr)
	const publish = "Publish the port, and give the host's address and port as --advertise and --advertise-port; or use the host's network."
	switch {
	case addr.IsLoopback():
		if _, zkIsHere := advertise.InterfaceOf(zkAddr); !zkIsHere && !zkAddr.IsLoopback() {
			e.add(Problem, "advertise", fmt.Sprintf("%s is advertised at %s, which on every other host leads to that host itself.", who, addr),
				"Leave --advertise out, or give an address at which peers reach this host.")
		}
	case !ours || onLink(face, zkAddr):
	case advertise.IsBridge(face.Name):
		e.add(Problem, "bridge", fmt.Sprintf("%s is advertised at %s on %s, a bridge to containers that other hosts cannot reach.", who, addr, face.Name),
			`Give --advertise this host's own address, or a template such as '{{ GetInterfaceIP "eth0" }}'.`)
	case !inContainer():
	case slices.ContainsFunc(defaultBridges, func(p netip.Prefix) bool { return p.Contains(addr) }):
		e.add(Problem, "bridge", fmt.Sprintf("%s is advertised at %s, its container's address on a bridge that other hosts cannot reach.", who, addr), publish)
	case composeBridges.Contains(addr):
		e.add(Note, "bridge", fmt.Sprintf("%s is advertised at %s, which looks like a container's address on a bridge, and ZooKeeper is not on it.", who, addr), publish)
	}
}

func onLink(face net.Interface, addr netip.Addr) bool {
	subnets, _ := face.Addrs() // on an error nothing is known to be on it
	return slices.ContainsFunc(subnets, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.Contains(addr.AsSlice())
	})
}

// inContainer goes by the files that Docker and Podman leave.
func inContainer() bool { return exists("/.dockerenv") || exists("/run/.containerenv") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
