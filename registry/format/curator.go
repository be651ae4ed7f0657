package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// curatorInstance is the JSON form of Curator's ServiceInstance.
type curatorInstance struct {
	Name        string          `json:"name"`
	ID          string          `json:"id"`
	Address     string          `json:"address"`
	Port        *int            `json:"port"`
	SSLPort     *int            `json:"sslPort"`
	Payload     json.RawMessage `json:"payload"`
	Registered  int64           `json:"registrationTimeUTC"`
	ServiceType string          `json:"serviceType"`
	URISpec     *uriSpec        `json:"uriSpec"`
	Enabled     *bool           `json:"enabled,omitempty"`
}

// idMarker starts the part of a sidecar's id that holds what Curator has no field
// for, as a query string with the keys of a Dubbo URL. No other place is safe: an
// unknown field fails the whole query of Curator 2.12 and 2.13, and a payload of
// an unexpected class that of any version.
const idMarker = "?zksidecar&"

// sidecarParams is what a sidecar added to the node, or nil for another writer's.
func (node curatorInstance) sidecarParams() params {
	_, query, found := strings.Cut(node.ID, idMarker)
	if !found {
		return nil
	}
	values, _ := url.ParseQuery(query) // a malformed pair is left out
	p := params{}
	for key := range values {
		p[key] = values.Get(key)
	}
	return p
}

type uriSpec struct {
	Parts []uriPart `json:"parts"`
}

type uriPart struct {
	Value    string `json:"value"`
	Variable bool   `json:"variable"`
}

// ParseCuratorNode reads the data of a node that Curator, Spring Cloud
// Zookeeper, Dubbo 3 or a sidecar wrote. A Dubbo application gives one instance
// for each of its protocols. Errors never quote the data.
func ParseCuratorNode(data []byte) ([]registry.Instance, error) {
	var node curatorInstance
	if err := json.Unmarshal(data, &node); err != nil {
		return nil, errors.New("the node's data is not a Curator instance in JSON")
	}
	class, meta := readPayload(node.Payload)
	own := node.sidecarParams()
	if own != nil {
		meta = own
	}
	in, err := node.instance(meta, own)
	if err != nil {
		return nil, err
	}
	instances := []registry.Instance{in}
	if strings.HasPrefix(class, "org.apache.dubbo.") {
		in.Application = node.Name
		instances, err = dubboEndpoints(in, meta["dubbo.endpoints"])
		if err != nil {
			return nil, err
		}
	}
	for _, in := range instances {
		if err := in.CheckAddress(); err != nil {
			return nil, err
		}
	}
	return instances, nil
}

// instance reads the fields that all writers share. Metadata is free text to
// most of them, so a value that makes no sense is passed over. own is the sidecarParams.
func (node curatorInstance) instance(meta, own params) (registry.Instance, error) {
	host, err := parseHost(node.Address)
	if err != nil {
		return registry.Instance{}, err
	}
	status := strings.TrimSpace(meta["instance_status"])
	public, withheld := meta.publicMeta()
	in := registry.Instance{
		Host:      host,
		Protocol:  registry.HTTP,
		Weight:    registry.DefaultWeight,
		Tags:      splitList(meta["tags"]),
		Zone:      meta[registry.ZoneParam],
		Meta:      public,
		Withheld:  withheld,
		Group:     meta.group(),
		Version:   meta["version"],
		DubboTag:  meta["dubbo.tag"],
		Marks:     own[registry.MarksParam],
		Container: own[containerParam] == "true",
		Exclusive: own[exclusiveParam] == "true",
		Started:   fromMillis(node.Registered),
		Disabled:  (node.Enabled != nil && !*node.Enabled) || (status != "" && !strings.EqualFold(status, "UP")),
	}
	// Some writers, such as Druid, give -1 for a port that they do not have.
	var port int
	switch {
	case node.SSLPort != nil && *node.SSLPort > 0:
		in.Protocol, port = registry.HTTPS, *node.SSLPort
	case node.Port != nil && *node.Port > 0:
		port = *node.Port
	}
	if port > math.MaxUint16 {
		return registry.Instance{}, errors.New("the port is not a number up to 65535")
	}
	in.Port = uint16(port)
	if protocol := own["protocol"]; schemePattern.MatchString(protocol) {
		in.Protocol = protocol
	}
	if weight, err := meta.integer("weight", 32, registry.DefaultWeight); err == nil {
		in.Weight = int(weight)
	}
	if warmup, err := meta.integer("warmup", 32, 0); err == nil {
		in.Warmup = time.Duration(warmup) * time.Millisecond
	}
	return in, nil
}

type curatorPayload struct {
	Class    string `json:"@class"`
	Metadata params `json:"metadata"`
}

// readPayload finds the Java class and the metadata in a payload of Spring's or
// Dubbo's. Any other payload, of whatever shape, has neither.
func readPayload(raw json.RawMessage) (class string, meta params) {
	var payload curatorPayload
	// Unmarshal fills in what does fit, and reports the rest.
	_ = json.Unmarshal(raw, &payload)
	return payload.Class, payload.Metadata
}

// dubboEndpoints makes a copy of app for each entry of a JSON list. Without a
// list, the node's own port speaks Dubbo's default protocol.
func dubboEndpoints(app registry.Instance, list string) ([]registry.Instance, error) {
	var endpoints []struct {
		Port     uint16 `json:"port"`
		Protocol string `json:"protocol"`
	}
	if err := json.Unmarshal([]byte(cmp.Or(list, "[]")), &endpoints); err != nil {
		return nil, errors.New("dubbo.endpoints is not a list of ports and protocols")
	}
	if len(endpoints) == 0 {
		app.Protocol = registry.Dubbo
		return []registry.Instance{app}, nil
	}
	instances := make([]registry.Instance, len(endpoints))
	for i, e := range endpoints {
		if !schemePattern.MatchString(e.Protocol) {
			return nil, errors.New("dubbo.endpoints has an entry without a protocol")
		}
		app.Port, app.Protocol = e.Port, strings.ToLower(e.Protocol)
		instances[i] = app
	}
	return instances, nil
}

// curatorPrefix is the name of a sidecar's Curator node, less the ten digits that
// ZooKeeper appends.
func curatorPrefix(addr registry.Address) string { return addr.String() + "-" }

// curatorNode is the name and the data of the service's Curator node.
func curatorNode(s registry.Service, addr registry.Address, started time.Time) (prefix string, data []byte) {
	hostPort, port := addr.String(), int(addr.Port())
	own := url.Values{"protocol": {s.Protocol}}
	for key, value := range settingParams(s) {
		own.Set(key, value)
	}
	for _, m := range s.Meta {
		// Java programs log and show the id.
		if isPublic(m) || m.Key == "group" || m.Key == "version" {
			own.Set(m.Key, m.Value)
		}
	}
	node := curatorInstance{
		Name: s.Name,
		ID:   hostPort + idMarker + own.Encode(),
		// Java pastes the address into URIs, so IPv6 keeps its brackets.
		Address:     hostPort[:strings.LastIndexByte(hostPort, ':')],
		Port:        &port,
		Registered:  started.UnixMilli(),
		ServiceType: "DYNAMIC",
	}
	if s.Protocol == registry.HTTPS {
		node.SSLPort = &port
	}
	if (registry.Instance{Protocol: s.Protocol}).SpeaksHTTP() {
		node.URISpec = &uriSpec{[]uriPart{{"scheme", true}, {"://", false}, {"address", true}, {":", false}, {"port", true}}}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // keeps the id readable
	_ = encoder.Encode(node)     // strings and numbers cannot fail
	return curatorPrefix(addr), bytes.TrimSpace(out.Bytes())
}
