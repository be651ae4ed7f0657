package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// maxDials bounds the instances that are tried, which are then a random sample.
const maxDials = 32

const noInstanceFix = "Run `zksidecar doctor` beside one of its instances, to learn why that is not registered."

// peers examines the services that this host calls. It returns the one that Name
// stands for, or nil.
func (e *diagnosis) peers(ctx context.Context, zk *zkConn) *api.Service {
	switch {
	case e.status != nil:
		e.listOfServices(e.status.RegistryProblem, e.status.Collisions)
	case zk != nil:
		e.ok("service", "Services in the registry: %d.", len(zk.names(ctx)))
		e.listOfServices(zk.catalog.Problem(), zk.catalog.Collisions())
	default:
		return nil
	}
	if e.Name != "" {
		return e.asked(ctx, zk)
	}
	if e.status != nil {
		for _, followed := range e.status.Followed {
			e.skippedNodes(followed)
			e.ports(followed.Name, followed.Instances)
		}
	}
	return nil
}

func (e *diagnosis) listOfServices(problem string, collisions []catalog.Collision) {
	if problem != "" {
		e.add(Problem, "zookeeper", fmt.Sprintf("The list of services cannot be read: %s.", problem),
			aclFix+" Turn a root that you do not use off with --dubbo-root or --curator-root.")
	}
	for _, c := range collisions {
		level := Note
		if catalog.Fold(e.plainName()) == c.DNSName {
			level = Problem
		}
		e.add(level, "service", fmt.Sprintf("The services %q share the DNS name %s, and only the first gets it.", c.Names, c.DNSName), "Rename the others.")
	}
}

func (e *diagnosis) asked(ctx context.Context, zk *zkConn) *api.Service {
	name := e.plainName()
	service, listing, err := e.lookup(ctx, zk, name)
	if err != nil {
		e.add(Problem, "service", fmt.Sprintf("%s cannot be answered: %s.", e.Name, strings.TrimPrefix(err.Error(), name+": ")), e.nameFix(ctx, zk, name, err))
		return nil
	}
	if service.FallbackFor != "" {
		e.add(Note, "service", fmt.Sprintf("%s has no instance, so its traffic goes to its fallback, %s.", service.FallbackFor, service.Name), noInstanceFix)
		name = service.Name
	}
	e.skippedNodes(listing)
	e.sickInstances(listing)
	var addrs []string
	for _, i := range rand.Perm(len(service.Instances))[:min(len(service.Instances), maxDials)] {
		addrs = append(addrs, service.Instances[i].AddrPort().String())
	}
	slices.Sort(addrs)
	switch down := closed(ctx, addrs...); {
	case len(addrs) == 0 && len(listing.Tagged) > 0:
		e.allLeftOut(name, listing.Tagged[0])
	case len(addrs) == 0:
		e.add(Problem, "service", name+" is known, but has no instance.", noInstanceFix)
	case len(down) > 0:
		e.add(Problem, "instances", fmt.Sprintf("%s is registered at %s, where no connection from this host is taken.", name, some(down)),
			"Run `zksidecar doctor` beside that instance. If it finds nothing, look for a firewall or a missing route.")
	case len(addrs) < len(service.Instances):
		e.ok("instances", "%s has %d instances, and a sample of %d takes connections.", name, len(service.Instances), len(addrs))
	default:
		e.ok("instances", "%s takes connections at %s.", name, some(addrs))
	}
	e.ports(e.plainName(), service.Instances)
	return &service
}

// lookup prefers the sidecar's answer, which is the one that programs get. The
// listing is that of the whole service, whatever the selectors.
func (e *diagnosis) lookup(ctx context.Context, zk *zkConn, name string) (service api.Service, listing api.Followed, err error) {
	if e.status == nil {
		chosen, err := zk.lookup(ctx, name)
		if err != nil {
			return service, listing, err
		}
		return api.NewService(chosen), api.NewFollowed(chosen.Snapshot), nil
	}
	service, err = fetch[api.Service](ctx, e, "/v1/services/"+catalog.Fold(name))
	if err != nil {
		return service, listing, err
	}
	status, err := fetch[api.Status](ctx, e, "/v1/status")
	if i := slices.IndexFunc(status.Followed, func(f api.Followed) bool { return f.Name == service.Name }); i >= 0 {
		listing = status.Followed[i]
	}
	return service, listing, err
}

func (e *diagnosis) nameFix(ctx context.Context, zk *zkConn, name string, err error) string {
	apiErr, _ := errors.AsType[*api.Error](err)
	switch {
	case strings.Contains(err.Error(), session.ErrNoAuth.Error()):
		return aclFix
	case errors.Is(err, catalog.ErrUnavailable), apiErr != nil && apiErr.Status != http.StatusNotFound:
		return "Restore the connection to ZooKeeper. With --watch, a service is read at the start and so outlasts an outage."
	case strings.HasSuffix(err.Error(), catalog.ErrNoMatch.Error()):
		return "Take off a selector. `zksidecar instances NAME` shows the labels that there are."
	}
	var names []string
	if zk != nil {
		names = zk.names(ctx)
	}
	for i := range names {
		names[i] = catalog.Fold(names[i])
	}
	if nearest, near := spelling.Nearest(catalog.Fold(name), names); near {
		return fmt.Sprintf("Check the spelling; the nearest name is %s.", nearest)
	}
	return fmt.Sprintf("Check the name against `zksidecar services`, its domain against %s, and that both sides have the same --zk, chroot and roots.", strings.Join(e.Domains, " and "))
}

func (e *diagnosis) skippedNodes(f api.Followed) {
	if f.Problem != "" {
		e.add(Problem, "zookeeper", fmt.Sprintf("Part of %s cannot be read: %s.", f.Name, f.Problem), aclFix)
	}
	e.overrides(f)
	e.routingRules(f)
	e.policy(f)
	e.zones(f)
	fixes := map[string]string{
		"disabled":   "`zksidecar instances NAME --all` says which, and why.",
		"unreadable": "List the service's directory with `zksidecar node ls`, and fix the program that wrote the unreadable node.",
		"unresolved": "Register an address, or make the name resolve by the hosts file or --dns-forward.",
		"ghost":      "It returns when ZooKeeper lists it again.",
	}
	for _, skipped := range f.Skipped() {
		if skipped.Nodes > 0 {
			e.add(Note, "service", fmt.Sprintf("%s has %s.", f.Name, skipped), fixes[skipped.Reason])
		}
	}
}

func (e *diagnosis) sickInstances(f api.Followed) {
	var sick []string
	for _, s := range f.States {
		if api.SeverityOf(s.Status) == api.Bad && s.Cause != members.CauseUnresolved { // that has a finding of its own
			sick = append(sick, s.Address+" "+s.Reason())
		}
	}
	if len(sick) > 0 {
		e.add(Note, "instances", fmt.Sprintf("%s has instances in trouble: %s.", f.Name, some(sick)), "Run `zksidecar doctor` beside them, and read their own logs.")
	}
}

// ports finds instances that an A record cannot lead to. One port for each
// protocol is in order, since a caller speaks only one.
func (e *diagnosis) ports(name string, instances []api.Instance) {
	name = catalog.Fold(name)
	if e.toProxy(name, instances) {
		return
	}
	byProtocol := map[string][]string{}
	for _, in := range instances {
		if port := strconv.Itoa(int(in.Port)); !slices.Contains(byProtocol[in.Protocol], port) {
			byProtocol[in.Protocol] = append(byProtocol[in.Protocol], port)
		}
	}
	for _, protocol := range slices.Sorted(maps.Keys(byProtocol)) {
		if ports := byProtocol[protocol]; len(ports) > 1 {
			e.add(e.forDNS(), "ports",
				fmt.Sprintf("The %s instances of %s are on different ports (%s). An A record carries no port, so a program that resolves the name reaches only some.", protocol, name, some(ports)),
				fmt.Sprintf("Call it through the balancer (--proxy, --upstream or --dns-to-proxy %s), use SRV records, or give all one port.", name))
		}
	}
}

// toProxy reports whether DNS answers a name with the balancer's address.
func (e *diagnosis) toProxy(name string, instances []api.Instance) bool {
	speaksHTTP := slices.ContainsFunc(instances, func(in api.Instance) bool { return registry.Instance{Protocol: in.Protocol}.SpeaksHTTP() })
	return e.status != nil && slices.ContainsFunc(e.status.DNSToProxy, func(entry string) bool {
		return (entry == "*" && speaksHTTP) || catalog.Fold(entry) == catalog.Fold(name)
	})
}
