package format

import (
	"cmp"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

const (
	// byApplicationParam is the key of Service.ByApplication in a provider's node.
	byApplicationParam = "zksidecar_by_application"
	// registerModeKey is Dubbo's own setting, which --meta can give.
	registerModeKey = "register-mode"
)

// CanRegisterByApplication reports whether Dubbo calls the service, and its owner has not
// asked for the interface's node alone. An exclusive service never is, because that node would
// be written outside the transaction that keeps two primaries apart.
func CanRegisterByApplication(s registry.Service) bool {
	return (s.Protocol == registry.Dubbo || s.Protocol == registry.Triple) && !s.Exclusive && serviceParams(s)[registerModeKey] != "interface"
}

// OwnMetadata gives the revision that describes a service, and the data of its node. It leaves
// out the port, the weight and the warm-up, so that a service's instances share one.
func OwnMetadata(s registry.Service) (revision string, data []byte) {
	p := serviceParams(s)
	info := ServiceInfo{Name: s.Name, Group: p.group(), Version: p.get("version"), Protocol: s.Protocol, Port: -1, Path: s.Name, Params: p}
	key := s.Name
	if info.Group != "" {
		key = info.Group + "/" + key
	}
	if info.Version != "" {
		key += ":" + info.Version
	}
	key += ":" + s.Protocol
	m := Metadata{Application: registry.OwnApplication(s.Name), Services: map[string]ServiceInfo{key: info}}
	m.Revision = revisionOf(m)
	data, _ = json.Marshal(m) // strings and numbers cannot fail
	return m.Revision, data
}

// revisionOf computes a revision as Dubbo does. Consumers cache no other.
func revisionOf(m Metadata) string {
	text := []byte(m.Application)
	for _, key := range slices.Sorted(maps.Keys(m.Services)) {
		info := m.Services[key]
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(info.Params)) {
			pairs = append(pairs, name+"="+info.Params[name])
		}
		text = fmt.Appendf(text, "%s%d%s{%s}", key, info.Port, info.Path, strings.Join(pairs, ", "))
	}
	return fmt.Sprintf("%x", md5.Sum(text))
}

// OwnApplicationNode is the data of the node that registers a service by application.
func OwnApplicationNode(r registry.Registration, addr registry.Address) []byte {
	s := r.Service
	hostPort, port := addr.String(), int(addr.Port())
	revision, _ := OwnMetadata(s)
	payload, _ := json.Marshal(curatorPayload{"org.apache.dubbo.registry.zookeeper.ZookeeperInstance", params{
		revisionKey:  revision,
		storageKey:   "remote",
		endpointsKey: fmt.Sprintf(`[{"port":%d,"protocol":%q}]`, port, s.Protocol),
		"weight":     strconv.Itoa(s.Weight),
		// Without a warm-up, Dubbo takes ten minutes.
		"warmup":    strconv.FormatInt(s.Warmup.Milliseconds(), 10),
		"timestamp": strconv.FormatInt(r.Started.UnixMilli(), 10),
	}})
	data, _ := json.Marshal(curatorInstance{ // strings and numbers cannot fail
		Name: registry.OwnApplication(s.Name), ID: hostPort, Address: hostPort[:strings.LastIndexByte(hostPort, ':')], Port: &port,
		Payload: payload, Registered: r.Started.UnixMilli(), ServiceType: "DYNAMIC",
	})
	return data
}

// MigrationRuleNode names a rule that makes a service's Dubbo 3 consumers use the nodes by
// interface. id makes the name unique, and must need no escaping.
func MigrationRuleNode(s registry.Service, id string) string {
	query := []string{
		"side=consumer",
		// Use the list by application only if it is twice as long as the other.
		"migration.threshold=2",
		// A key with "~" is a condition. Dubbo 2.7 has no such setting, and so is left alone.
		"~background=false",
		"~zksidecar.migration." + id + "=*",
	}
	p := serviceParams(s)
	return overrideNodeName(registry.AnyHost, s.Name, appendGroupAndVersion(query, p.group(), p.get("version")))
}

// Provider is a node in a providers directory, with what it says about its writer.
type Provider struct {
	registry.Instance
	// ByApplication says that its sidecar registers by application whenever that hides nobody.
	ByApplication bool
	// Dubbo3 says that Dubbo 3 wrote it, which by default registers by application soon after.
	Dubbo3 bool
}

// ParseCalledProviders reads a providers directory, less the nodes that no Dubbo consumer sees.
func ParseCalledProviders(children []string) (providers []Provider) {
	for _, child := range children {
		u, err := parseDubboURL(child)
		if err != nil || u.params["group"] == nonDubboGroup {
			continue
		}
		if in, err := providerInstance(u); err == nil {
			dubbo3 := !in.Sequenced && strings.HasPrefix(u.params["release"], "3.") && cmp.Or(u.params[registerModeKey], "all") != "interface"
			providers = append(providers, Provider{in, u.params[byApplicationParam] == "true", dubbo3})
		}
	}
	return providers
}
