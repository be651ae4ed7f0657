package format

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/zksidecar/zksidecar/registry"
)

// nonDubboGroup is the group of a node that Dubbo cannot call. A consumer that names
// another group, or none, does not see such a node. One with group="*" does, and may
// speak its own protocol to an http:// node, or keep a dead provider in place of a tcp:// one.
const nonDubboGroup = "zksidecar"

// exclusiveParam is the key of Instance.Exclusive in a node.
const exclusiveParam = "zksidecar_exclusive"

// containerParam is the key of Instance.Container.
const containerParam = "zksidecar_container"

// ParseProvider reads the name of a node in a providers directory. Its errors
// never quote the name, which may hold a token.
func ParseProvider(node string) (registry.Instance, error) {
	u, err := parseDubboURL(node)
	if err != nil {
		return registry.Instance{}, err
	}
	return providerInstance(u)
}

func providerInstance(u dubboURL) (registry.Instance, error) {
	p := u.params
	if category := p["category"]; u.scheme == "empty" || (category != "" && category != "providers") {
		return registry.Instance{}, errors.New("the URL is not a provider's")
	}
	weight, weightErr := p.integer("weight", 32, registry.DefaultWeight)
	warmup, warmupErr := p.integer("warmup", 32, defaultWarmup(p))
	started, startedErr := p.integer("timestamp", 64, 0)
	public, withheld := p.publicMeta()
	in := registry.Instance{
		Host:        u.host,
		Port:        u.port,
		Protocol:    unique.Make(u.scheme).Value(), // a walk over all instances then reads one string
		Weight:      int(weight),
		Tags:        splitList(p["tags"]),
		Zone:        p.get(registry.ZoneParam),
		Meta:        public,
		Withheld:    withheld,
		Application: p["application"],
		Group:       p.group(),
		Version:     p.get("version"),
		DubboTag:    p.get("dubbo.tag"),
		DubboExport: dubboExport(u.scheme, u.path, cmp.Or(p["interface"], path.Base(u.path)), p),
		Marks:       p[registry.MarksParam],
		Container:   p[containerParam] == "true",
		Exclusive:   p[exclusiveParam] == "true",
		Started:     fromMillis(started),
		Warmup:      time.Duration(warmup) * time.Millisecond,
		// Where both are given, Dubbo goes by "disabled".
		Disabled: p.boolean("disabled", !p.boolean("enabled", true)),
	}
	if sequence, err := strconv.ParseInt(p["seq"], 10, 64); err == nil {
		in.Sequenced, in.Sequence = true, sequence
	}
	for _, err := range []error{in.CheckAddress(), weightErr, warmupErr, startedErr} {
		if err != nil {
			return registry.Instance{}, err
		}
	}
	return in, nil
}

// defaultWarmup is, in milliseconds, Java's ten minutes for a node that Dubbo wrote, and nothing for any other.
func defaultWarmup(p params) int64 {
	if p["dubbo"] == "" && p["release"] == "" {
		return 0
	}
	return (10 * time.Minute).Milliseconds()
}

// fromMillis reads Java's time. What is no date is no time, so that a writer
// who counts nanoseconds neither warms up for ever nor corrupts the state file.
func fromMillis(millis int64) time.Time {
	const year9999 = 253370764800000
	if millis <= 0 || millis >= year9999 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// providerPrefix is the name of the service's Dubbo node, less the ten digits
// that ZooKeeper appends. The name ends in "seq=" to take them: they would
// otherwise join the last parameter's value.
func providerPrefix(s registry.Service, addr registry.Address, started time.Time) string {
	p := providerParams(s)
	p["timestamp"] = strconv.FormatInt(started.UnixMilli(), 10)

	var b strings.Builder
	b.WriteString(s.Protocol + "://" + addr.String() + "/" + s.Name + "?")
	for _, key := range slices.Sorted(maps.Keys(p)) {
		b.WriteString(key + "=" + p[key] + "&")
	}
	b.WriteString("seq=")
	return registry.JavaEscape(b.String())
}

// providerParams are the parameters of the service's URL, less the time.
func providerParams(s registry.Service) params {
	// Dubbo 2.7 stops following a provider without "application", and Dubbo 3
	// ignores all weights if the first provider has none.
	p := serviceParams(s)
	p["application"] = s.Name
	p["interface"] = s.Name
	p["side"] = "provider"
	if s.ByApplication {
		p[byApplicationParam] = "true"
	}
	maps.Copy(p, settingParams(s))
	return p
}

// settingParams are the service's settings that both formats carry, under the same keys.
func settingParams(s registry.Service) params {
	p := params{"warmup": strconv.FormatInt(s.Warmup.Milliseconds(), 10), "weight": strconv.Itoa(s.Weight)}
	if s.Marks != "" {
		p[registry.MarksParam] = s.Marks
	}
	if s.Container {
		p[containerParam] = "true"
	}
	if s.Exclusive {
		p[exclusiveParam] = "true"
	}
	if len(s.Tags) > 0 {
		p["tags"] = strings.Join(s.Tags, ",")
	}
	return p
}

// serviceParams is the service's metadata, with the group that it is registered in.
func serviceParams(s registry.Service) params {
	p := params{}
	if s.Protocol != registry.Dubbo && s.Protocol != registry.Triple {
		p["group"] = nonDubboGroup
	}
	for _, m := range s.Meta {
		p[m.Key] = m.Value
	}
	return p
}
