package dubbo

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// A definition does not say whether a class is a record, or whether Hessian can build it. Both decide
// the form of a call. So before the first call that has the class, the provider is asked to $echo
// one, which runs no method of the service. A provider does not say why it fails to read a call, so
// there are two steps. Hessian can make any class of a map except a record. If that fails, and it can
// make the class of an object, the class is a record. The names of an enum's constants are confirmed in the same way.

// nature is what probes have shown of a class.
type nature int

const (
	notProbed nature = iota
	// plainClass can be built by Hessian.
	plainClass
	// record has no getters or setters. Hessian can set its fields from Dubbo 3.3 on.
	record
	// notBuildable is any other, such as a class that is abstract or not Serializable.
	notBuildable
)

// probeAgainAfter is how long notBuildable is believed. A provider that was stopping gives the same answers.
const probeAgainAfter = 10 * time.Minute

// probedNature is written by whichever call has made the probes.
type probedNature struct{ latest atomic.Pointer[finding] }

type finding struct {
	nature nature
	at     time.Time
}

func (p *probedNature) get() nature {
	found := p.latest.Load()
	if found == nil || found.nature == notBuildable && time.Since(found.at) > probeAgainAfter {
		return notProbed
	}
	return found.nature
}

func (p *probedNature) set(n nature) { p.latest.Store(&finding{n, time.Now()}) }

// question is about a class, or about one constant of an enum.
type question struct {
	class    *class
	constant string
}

// probe asks one provider, for one request.
type probe struct {
	question
	request   *Request
	address   string
	mapFailed bool
}

// nextProbe goes on with the request's last probe, if that had the same question and provider.
func (r *Request) nextProbe(q question, provider *registry.Instance) *probe {
	if r.probe == nil || r.probe.question != q || r.probe.address != provider.HostPort() {
		r.probe = &probe{question: q, request: r, address: provider.HostPort()}
	}
	return r.probe
}

// value is what the provider is to echo. Before Dubbo 3.3, what fails for a record is to set a field.
func (p *probe) value(provider *registry.Instance) hessian.Value {
	c, isEarly := p.class, provider.IsBefore(3, 3)
	names := slices.Sorted(maps.Keys(c.fields))
	switch {
	case p.constant != "":
		return c.constant(p.constant)
	case !p.mapFailed && isEarly:
		return &hessian.Map{Type: c.name, Entries: []hessian.Entry{{Key: hessian.String(names[0]), Value: harmlessValue(c.fields[names[0]])}}}
	case !p.mapFailed:
		return &hessian.Map{Type: c.name}
	case isEarly:
		return &hessian.Object{Class: c.name}
	}
	object := &hessian.Object{Class: c.name, Names: slices.DeleteFunc(names, c.isFloat)}
	for _, name := range object.Names {
		object.Values = append(object.Values, harmlessValue(c.fields[name]))
	}
	return object
}

// harmlessValue is one that a record's constructor is likely to take.
func harmlessValue(t *javaType) hessian.Value {
	if t == nil {
		return nil
	}
	if t.name == "boolean" {
		return hessian.Bool(false)
	}
	if scalar, ok := scalars[t.name]; ok && strings.HasPrefix(t.name, "java.lang.") || ok && t.isPrimitive() {
		return scalar.convert(hessian.String("1"))
	}
	return nil
}

// end takes the provider's answer. It returns false if that says nothing of the class.
func (p *probe) end(echoed hessian.Value, failure error) bool {
	if reply, ok := errors.AsType[*dubbowire.StatusError](failure); ok && reply.Status == dubbowire.StatusThreadsInUse {
		return false
	}
	object, _ := echoed.(*hessian.Object)
	switch isBuilt := object != nil && object.Class == p.class.name; {
	case p.constant != "" && isBuilt:
		p.class.confirmed.Store(strings.Clone(p.constant), true) // the name is part of the request's whole body
	case p.constant != "":
		p.request.constantFailed = true
	case isBuilt && p.mapFailed:
		p.class.probed.set(record)
	case isBuilt:
		p.class.probed.set(plainClass)
	case p.mapFailed:
		p.class.probed.set(notBuildable)
	default:
		p.mapFailed = true
	}
	return true
}
