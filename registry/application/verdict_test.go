package application

import (
	"errors"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

func TestVerdict(t *testing.T) {
	own := registry.Instance{Host: "10.0.0.1", Port: 80}
	other := registry.Instance{Host: "10.0.0.2", Port: 80}
	inEurope := registry.Instance{Host: "10.0.0.3", Port: 80, Group: "eu"}
	java3 := registry.Instance{Host: "10.0.0.4", Port: 80}
	for name, c := range map[string]struct {
		provider     format.Provider
		found        Found
		first, later verdict
	}{
		"alone":                      {format.Provider{Instance: own}, Found{}, create, create},
		"a sidecar like us":          {format.Provider{Instance: other, ByApplication: true}, Found{}, create, create},
		"2.7, or an older sidecar":   {format.Provider{Instance: other}, Found{}, remove, remove},
		"2.7 in another group":       {format.Provider{Instance: inEurope}, Found{}, remove, remove},
		"2.7, disabled":              {format.Provider{Instance: registry.Instance{Disabled: true}}, Found{}, create, create},
		"2.7 and 3.3":                {format.Provider{Instance: other}, Found{Both: []registry.Instance{java3}}, create, create},
		"2.7 and 3.3 by application": {format.Provider{Instance: other}, Found{Only: []registry.Instance{java3}}, create, create},
		"2.7 and another group's":    {format.Provider{Instance: other}, Found{Only: []registry.Instance{inEurope}}, remove, remove},
		"2.7 and a pending revision": {format.Provider{Instance: other}, Found{Pending: true}, keep, keep},
		"2.7 and a failed revision":  {format.Provider{Instance: other}, Found{Problem: errors.New("refused")}, remove, remove},
		"3.3 in another group":       {format.Provider{Instance: inEurope}, Found{Both: []registry.Instance{inEurope}}, create, create},
		"3.3 with one of its nodes":  {format.Provider{Instance: java3, Dubbo3: true}, Found{}, keep, remove},
	} {
		var j judge
		now := time.Now()
		first, expires := j.decide(own, []format.Provider{c.provider}, c.found, now)
		later, _ := j.decide(own, []format.Provider{c.provider}, c.found, now.Add(joinGrace))
		if first != c.first || later != c.later || expires.IsZero() != (first == later) {
			t.Errorf("%s: got %d until %v, and then %d", name, first, expires, later)
		}
	}
}

func TestRestartOfAHiddenProviderCreatesNoNode(t *testing.T) {
	var j judge
	own := registry.Instance{Port: 1}
	now := time.Now()
	j.decide(own, []format.Provider{{}}, Found{}, now.Add(-time.Hour))
	first, expires := j.decide(own, nil, Found{}, now)
	if later, _ := j.decide(own, nil, Found{}, expires); first != keep || later != create || expires.Sub(now) != returnGrace {
		t.Errorf("got %d for %s, and then %d", first, expires.Sub(now), later)
	}
}
