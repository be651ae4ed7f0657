package routing

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

// Instance is an instance of a service, with the address that its host resolves to.
type Instance struct {
	*registry.Instance
	Addr    netip.AddrPort
	Service string
}

// instanceParams gives the parameters of a provider's URL that are not in its Meta.
var instanceParams = map[string]func(Instance) string{
	"host":               func(in Instance) string { return in.Host },
	"port":               func(in Instance) string { return strconv.Itoa(int(in.Port)) },
	"address":            func(in Instance) string { return in.Host + ":" + strconv.Itoa(int(in.Port)) },
	"protocol":           func(in Instance) string { return in.Protocol },
	"application":        Instance.application,
	"remote.application": Instance.application,
	"interface":          func(in Instance) string { return in.Service },
	"path":               func(in Instance) string { return cmp.Or(in.Path, in.Service) },
	"group":              func(in Instance) string { return in.Group },
	"version":            func(in Instance) string { return in.Version },
	"dubbo.tag":          func(in Instance) string { return in.DubboTag },
	"methods":            func(in Instance) string { return in.Methods },
	"tags":               func(in Instance) string { return strings.Join(in.Tags, ",") },
	registry.ZoneParam:   func(in Instance) string { return in.Zone },
}

// IsField reports whether a rule can read a parameter that is not in an instance's Meta.
func IsField(key string) bool { return instanceParams[key] != nil }

func (in Instance) param(key string) string {
	if field := instanceParams[key]; field != nil {
		return field(in)
	}
	return in.Meta[key]
}

func (in Instance) application() string { return cmp.Or(in.Application, in.Service) }

func (in Instance) isDubbo() bool {
	return in.Protocol == registry.Dubbo || in.Protocol == registry.Triple
}

// withholds reports whether the instance's node may have a parameter that param does not give.
func (in Instance) withholds(key string) bool {
	return slices.Contains(in.Withheld, key) || slices.Contains(in.Withheld, registry.AnyKey) && !IsField(key) && in.Meta[key] == ""
}

// variant is the part of the service within which the instance is chosen. To other callers than
// Dubbo's, a version is a label like any other.
func (in Instance) variant() Variant {
	if in.isDubbo() {
		return Variant{in.Group, in.Version}
	}
	return Variant{}
}

// isCoveredBy reports whether a rule of the instance's part of the service is meant for it.
func (in Instance) isCoveredBy(r *Rule) bool {
	return r.Application != "" || r.Variant == in.variant() || r.Variant == Variant{in.Group, in.Version}
}
