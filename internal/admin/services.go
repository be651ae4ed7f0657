package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 10 * time.Minute
)

// Service is what a name stands for now.
type Service struct {
	Name  string `json:"name"`
	Index uint64 `json:"index"`
	// Stale says that ZooKeeper is out of reach, and these are the last known.
	Stale     bool       `json:"stale"`
	Instances []Instance `json:"instances"`
}

// Instance is one address of a service.
type Instance struct {
	Address  netip.Addr `json:"address"`
	Port     uint16     `json:"port"`
	Protocol string     `json:"protocol"`
	// Weight is the one that counts now, after rules and warm-up.
	Weight int      `json:"weight"`
	Tags   []string `json:"tags"`

	// Host is the name under which the instance is registered, if not an address.
	Host     string `json:"host,omitempty"`
	Group    string `json:"group,omitempty"`
	Version  string `json:"version,omitempty"`
	DubboTag string `json:"dubbo_tag,omitempty"`
	// Held marks a peer that is missing from ZooKeeper and may yet come back.
	Held bool `json:"held,omitempty"`
}

// Services is the list of known services.
type Services struct {
	Services []ServiceName `json:"services"`
}

// ServiceName is a service's name in the registry and in DNS.
type ServiceName struct {
	Name    string `json:"name"`
	DNSName string `json:"dns_name"`
}

// NewServices describes the given registry names.
func NewServices(names []string) Services {
	list := Services{Services: make([]ServiceName, len(names))}
	for i, name := range names {
		list.Services[i] = ServiceName{name, discovery.Fold(name)}
	}
	return list
}

// NewService describes a selection.
func NewService(chosen *discovery.Selection) Service {
	snap := chosen.Snapshot
	service := Service{Name: snap.Name, Index: snap.Index, Stale: snap.Stale(), Instances: make([]Instance, len(chosen.Endpoints))}
	for i, e := range chosen.Endpoints {
		service.Instances[i] = newInstance(e)
	}
	return service
}

func newInstance(e discovery.Endpoint) Instance {
	in := Instance{
		Address: e.Addr.Addr(), Port: e.Port, Protocol: e.Protocol, Weight: e.Weight, Tags: append([]string{}, e.Tags...),
		Group: e.Group, Version: e.Version, DubboTag: e.DubboTag, Held: e.Held,
	}
	if _, err := netip.ParseAddr(e.Host); err != nil {
		in.Host = e.Host
	}
	return in
}

// AddrPort joins the address and the port.
func (in Instance) AddrPort() netip.AddrPort { return netip.AddrPortFrom(in.Address, in.Port) }

func (s *Server) services(w http.ResponseWriter, r *http.Request) error {
	// No service has this name. Asking for it waits for the first list of names.
	if _, err := s.opts.Catalog.Lookup(r.Context(), ""); errors.Is(err, discovery.ErrUnavailable) {
		return err
	}
	names, _ := s.opts.Catalog.Names()
	return reply(w, NewServices(names))
}

func (s *Server) lookup(r *http.Request) (*discovery.Selection, error) {
	name := discovery.PlainName(r.PathValue("name"), s.opts.Domains)
	chosen, err := s.opts.Catalog.Lookup(r.Context(), name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return chosen, nil
}

// service with ?index=N waits until the index is another. A name that stands for
// nothing counts as index 0, so that a caller can wait for it to appear.
func (s *Server) service(w http.ResponseWriter, r *http.Request) error {
	seen, wait, err := blockingQuery(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	for {
		changed := s.opts.Catalog.Changed()
		chosen, err := s.lookup(r)
		unchanged := (err != nil && seen == 0) || (err == nil && seen == chosen.Snapshot.Index)
		switch {
		case unchanged && ctx.Err() == nil:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		case err != nil:
			return err
		default:
			return reply(w, NewService(chosen))
		}
	}
}

// blockingQuery reads ?index=N&wait=D. Without an index the wait is zero.
func blockingQuery(r *http.Request) (index uint64, wait time.Duration, err error) {
	query := r.URL.Query()
	wait = defaultWait
	if query.Has("wait") {
		if wait, err = time.ParseDuration(query.Get("wait")); err != nil || wait < 0 || wait > maxWait {
			return 0, 0, Errorf(http.StatusBadRequest, "wait must be a duration like 30s, of at most %v", maxWait)
		}
	}
	if !query.Has("index") {
		return 0, 0, nil
	}
	if index, err = strconv.ParseUint(query.Get("index"), 10, 64); err != nil {
		return 0, 0, Errorf(http.StatusBadRequest, "index must be 0 or the number in an earlier reply")
	}
	return index, wait, nil
}

func (s *Server) pick(w http.ResponseWriter, r *http.Request) error {
	chosen, err := s.lookup(r)
	if err != nil {
		return err
	}
	i := chosen.Draw()
	if i < 0 {
		return Errorf(http.StatusServiceUnavailable, "%s has no instance", chosen.Snapshot.Name)
	}
	return reply(w, newInstance(chosen.Endpoints[i]))
}
