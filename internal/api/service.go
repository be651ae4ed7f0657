package api

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// Service is what a name stands for now.
type Service struct {
	Name  string `json:"name"`
	Index uint64 `json:"index"`
	// Stale says that ZooKeeper is out of reach, and these are the last known.
	Stale     bool       `json:"stale"`
	Instances []Instance `json:"instances"`
	// FallbackFor is the service that was named, if that has no instance and this one is its fallback.
	FallbackFor string `json:"fallback_for,omitempty"`
	// Policy is the one in force, or nil.
	Policy *Policy `json:"policy,omitempty"`
}

// Instance is one address of a service.
type Instance struct {
	Address  netip.Addr `json:"address"`
	Port     uint16     `json:"port"`
	Protocol string     `json:"protocol"`
	// Weight is the one that counts now, after rules and warm-up.
	Weight int      `json:"weight"`
	Tags   []string `json:"tags"`
	Zone   string   `json:"zone,omitempty"`
	// Ensembles names those that have it, if the sidecar reads several.
	Ensembles []string `json:"ensembles,omitempty"`
	// Meta leaves out what may be secret.
	Meta registry.Meta `json:"meta,omitempty"`
	// Share is the percentage of this caller's traffic, if a split or its zone decides that.
	Share *float64 `json:"share,omitempty"`

	// Host is the name under which the instance is registered, if not an address.
	Host     string `json:"host,omitempty"`
	Group    string `json:"group,omitempty"`
	Version  string `json:"version,omitempty"`
	DubboTag string `json:"dubbo_tag,omitempty"`
	// Lanes has the DubboTag, and the lanes that tag rules put the instance in.
	Lanes []string `json:"lanes,omitempty"`
	// Why names the lane or the rule that keeps this sidecar's requests from the instance, if one does.
	Why string `json:"why,omitempty"`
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
		list.Services[i] = ServiceName{name, catalog.Fold(name)}
	}
	return list
}

// NewService describes a selection.
func NewService(chosen *catalog.Selection) Service {
	snap := chosen.Snapshot
	service := Service{Name: snap.Name, Index: snap.Index, Stale: snap.Stale(), Instances: make([]Instance, len(chosen.Endpoints))}
	service.Policy, service.FallbackFor = NewPolicy(snap.Policy), chosen.FallbackFor()
	for i, e := range chosen.Endpoints {
		service.Instances[i] = NewInstance(e)
		service.Instances[i].Lanes = snap.Lanes(e)
		if chosen.Route != nil {
			service.Instances[i].Share = new(math.Round(chosen.Route.Share(i)*100*100) / 100)
		}
	}
	return service
}

// NewInstance describes an endpoint.
func NewInstance(e *catalog.Endpoint) Instance {
	in := Instance{
		Address: e.Addr.Addr(), Port: e.Port, Protocol: e.Protocol, Weight: e.Weight, Tags: append([]string{}, e.Tags...),
		Zone: e.Zone, Ensembles: e.Ensembles, Meta: e.Meta, Group: e.Group, Version: e.Version, DubboTag: e.DubboTag, Held: e.Held,
	}
	if _, err := netip.ParseAddr(e.Host); err != nil {
		in.Host = e.Host
	}
	return in
}

// AddrPort joins the address and the port.
func (in Instance) AddrPort() netip.AddrPort { return netip.AddrPortFrom(in.Address, in.Port) }

// Labels lists what tells an instance from the others of its service.
func (in Instance) Labels() []string {
	labels := slices.Clone(in.Tags)
	for _, label := range [][2]string{{"zone", in.Zone}, {"ensemble", strings.Join(in.Ensembles, "+")}, {"host", in.Host}, {"group", in.Group}, {"version", in.Version}, {"dubbo.tag", in.DubboTag}} {
		// The group that every sidecar writes tells instances apart from nothing.
		if label[1] != "" && label != [2]string{"group", "zksidecar"} {
			labels = append(labels, label[0]+"="+label[1])
		}
	}
	for _, lane := range in.Lanes {
		if lane != in.DubboTag {
			labels = append(labels, "lane="+lane)
		}
	}
	return labels
}
