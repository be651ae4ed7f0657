package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/registry"
)

// resolveTimeout bounds the lookups of all host names together.
const resolveTimeout = 5 * time.Second

// Target names the instances that a command is about.
type Target struct {
	// Service is a name as a person wrote it, or empty for every service.
	Service string
	// Host is an IP address or a host name, or empty for every host.
	Host string
	// Port is 0 for every port.
	Port uint16
}

// ParseTarget reads HOST:PORT, or a host alone.
func ParseTarget(service, address string) (Target, error) {
	if host, err := registry.ParseAddress(net.JoinHostPort(strings.Trim(address, "[]"), "0")); err == nil {
		return Target{Service: service, Host: host.Host()}, nil
	}
	addr, err := registry.ParseAddress(address)
	if err == nil && addr.Port() == 0 {
		err = errors.New("the port is 0")
	}
	if err != nil {
		return Target{}, fmt.Errorf("%.80q is not an address: %w", address, err)
	}
	return Target{service, addr.Host(), addr.Port()}, nil
}

func (t Target) address() string {
	if t.Port == 0 {
		return t.Host
	}
	return Instance{Host: t.Host, Port: t.Port}.Address()
}

// Match is a service, and those of its instances that a Target names.
type Match struct {
	Service   Service
	Instances []Instance
}

// Select reads what a target names. An instance that is registered under a host name also
// goes by that name's IP addresses. It is an error if a host is given and has no instance.
// If a part of the registry is forbidden, the error comes with the matches in the rest.
func (r Reader) Select(ctx context.Context, target Target, resolver discovery.Resolver) ([]Match, error) {
	services, err := r.targetServices(ctx, target)
	// An unreadable policy must not keep anybody from taking an instance out.
	err = cmp.Or(err, Incomplete(slices.DeleteFunc(slices.Clone(services), func(s Service) bool { return !s.partial })))
	hosts := hostsWithAddress(ctx, resolver, services, target.Host)
	var matches []Match
	for _, service := range services {
		instances := slices.DeleteFunc(slices.Clone(service.Instances), func(in Instance) bool {
			return (target.Host != "" && !slices.Contains(hosts, in.Host)) || (target.Port != 0 && in.Port != target.Port)
		})
		if len(instances) > 0 || target.Host == "" {
			matches = append(matches, Match{service, instances})
		}
	}
	if len(matches) == 0 && err == nil {
		err = noMatch(target, services)
	}
	return matches, err
}

func (r Reader) targetServices(ctx context.Context, target Target) ([]Service, error) {
	if target.Service == "" {
		return r.Services(ctx)
	}
	name, err := r.Find(ctx, target.Service)
	if err != nil {
		return nil, err
	}
	return readEach(ctx, []string{name}, r.Service)
}

// Incomplete returns an error if a part of any of the services could not be read.
func Incomplete(services []Service) error {
	partial := slices.DeleteFunc(slices.Clone(services), func(s Service) bool { return s.Problem == "" })
	switch len(partial) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("a part of %s cannot be read: %s", partial[0].Name, partial[0].Problem)
	default:
		return fmt.Errorf("parts of %d services cannot be read, such as of %s: %s", len(partial), partial[0].Name, partial[0].Problem)
	}
}

// hostsWithAddress returns host, and the registered host names that resolve to it.
func hostsWithAddress(ctx context.Context, resolver discovery.Resolver, services []Service, host string) []string {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return []string{host}
	}
	var names []string
	for _, service := range services {
		for _, in := range service.Instances {
			if _, err := netip.ParseAddr(in.Host); err != nil {
				names = append(names, in.Host)
			}
		}
	}
	slices.Sort(names)
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	found, _ := readEach(ctx, slices.Compact(names), func(ctx context.Context, name string) (string, error) {
		addrs, _ := resolver.LookupNetIP(ctx, "ip", name) // without an address, it goes by its name alone
		if slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Unmap() == ip }) {
			return name, nil
		}
		return host, nil
	})
	return slices.Compact(append(found, host))
}

func noMatch(target Target, services []Service) error {
	var known []string
	for _, service := range services {
		for _, in := range service.Instances {
			if target.Port == 0 {
				in.Port = 0
			}
			known = append(known, Target{Host: in.Host, Port: in.Port}.address())
		}
	}
	err := fmt.Errorf("no service has an instance at %s", target.address())
	if target.Service != "" {
		err = fmt.Errorf("%s has no instance at %s", services[0].Name, target.address())
	}
	if len(known) == 0 {
		return err
	}
	nearest, _ := spelling.Nearest(target.address(), known)
	return fmt.Errorf("%w; the nearest is %s", err, nearest)
}
