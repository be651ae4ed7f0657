package fleet

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

func node(port uint16, weight int) registry.Instance {
	return registry.Instance{Host: "10.0.0.1", Port: port, Protocol: registry.HTTP, Weight: weight}
}

func serviceOf(nodes ...registry.Instance) Service {
	return newService(members.Facts{Service: "orders", Nodes: nodes})
}

func marked(port uint16, cause registry.Cause) members.Mark {
	addr := netip.AddrPortFrom(netip.MustParseAddr("10.0.0.1"), port)
	return members.Mark{Mark: registry.Mark{Addr: registry.AddressOf(addr), Cause: cause}}
}

func emptiedByDisablingFirst(t *testing.T, service Service) string {
	p, err := Change{Action: Disable, Note: registry.NewNote("ann", "", time.Now())}.plan(service, service, service.Instances[:1])
	if err != nil {
		t.Fatal(err)
	}
	return emptied(service, p.appliedTo(service))
}

func TestWhatNeedsForce(t *testing.T) {
	disabled, hidden, v1, v2, httpV2 := node(2, 100), node(2, 100), node(1, 100), node(2, 100), node(2, 100)
	disabled.Disabled, hidden.DubboTag, httpV2.Version = true, "gray", "2"
	v1.Protocol, v1.Version, v2.Protocol, v2.Version = registry.Dubbo, "1", registry.Dubbo, "2"
	for name, c := range map[string]struct {
		first, second registry.Instance
		want          string
	}{
		"another stays":             {node(1, 100), node(2, 1), ""},
		"another HTTP version":      {node(1, 100), httpV2, ""},
		"both have weight 0":        {node(1, 0), node(2, 0), ""},
		"the other has weight 0":    {node(1, 100), node(2, 0), "orders"},
		"the other is disabled":     {node(1, 100), disabled, "orders"},
		"the other needs its tag":   {node(1, 100), hidden, "orders"},
		"two nodes for one address": {node(1, 100), node(1, 100), "orders"},
		"another Dubbo version":     {v1, v2, "orders (group none, version 1)"},
	} {
		service := serviceOf(c.first, c.second)
		if got := emptiedByDisablingFirst(t, service); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAJavaProviderGetsARuleWithItsGroupAndVersion(t *testing.T) {
	java := node(1, 100)
	java.Application, java.Group, java.Version = "shop", "eu", "2"
	service := serviceOf(java)
	p, err := Change{Action: Disable, Note: registry.NewNote("ann", "", time.Now())}.plan(service, service, service.Instances[:1])
	var got []string
	for rule := range maps.Values(p.add) {
		got = append(got, rule.Group+":"+rule.Version)
	}
	slices.Sort(got)
	if err != nil || !slices.Equal(got, []string{"*:*", "eu:2"}) || len(p.result(service.Instances[0]).Added) != 1 {
		t.Errorf("got rules for %q, and %v", got, err)
	}
}

// Whatever the note says, the rule reads back the same, and its URL has nothing that Java splits at.
func TestAnyNoteSurvivesItsNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 200), func(b []byte) string { return string(b) })
		note := registry.NewNote(rapid.String().Draw(t, "by"), text.Draw(t, "reason"), time.Now())
		service := serviceOf(node(1, 100))
		p, err := Change{Action: SetWeight, Weight: 5, Note: note}.plan(service, service, service.Instances[:1])
		if err != nil || len(p.add) != 1 {
			t.Fatalf("%+v, %v", p, err)
		}
		for name := range p.add {
			rule, _ := format.ParseOverride(name)
			if rule.Note != note || registry.ApplyRules(node(1, 100), []registry.Rule{rule}).Weight != 5 || strings.Contains(name, "%25") {
				t.Fatalf("%s reads as %+v", name, rule)
			}
		}
	})
}

func TestOneInstanceForEachAddress(t *testing.T) {
	const sick, disabled = registry.CauseFailed, registry.CauseDrain
	rules := map[string]registry.Rule{"a": {Host: "10.0.0.1", Port: 4, Weight: new(5)}, "b": {Host: registry.AnyHost, Weight: new(5)}}
	service := newService(members.Facts{
		Nodes: []registry.Instance{node(1, 100), node(1, 100)}, Rules: rules,
		Marks: []members.Mark{marked(1, sick), marked(2, sick), marked(2, sick), marked(3, disabled), marked(3, sick)},
	})
	if want := (members.Counts{Healthy: 1, Sick: 1, Disabled: 1, Gone: 1}); service.Counts != want || len(service.Instances) != 4 {
		t.Errorf("got %+v", service)
	}
}

func TestALongListOfNamesIsLeftOut(t *testing.T) {
	data := string(encodeSidecar(Sidecar{Follows: slices.Repeat([]string{"com.acme.Orders"}, 20000)}))
	if len(data) > 200 || !strings.Contains(data, `"follows_all":true`) {
		t.Errorf("got %.200s", data)
	}
}

func TestEnablingAHostTwiceLeavesAnInstanceThatIsOutForItsOwnReason(t *testing.T) {
	note := registry.NewNote("ann", "corrupt cache", time.Now())
	rules := map[string]registry.Rule{"own": {Host: "10.0.0.1", Port: 1, Disabled: new(true), Note: note}}
	service := newService(members.Facts{Service: "orders", Nodes: []registry.Instance{node(1, 100)}, Rules: rules})
	note.WholeHost = true
	if p, err := (Change{Action: Enable, Note: note}).plan(service, service, service.Instances[:1]); err != nil || len(p.remove) > 0 {
		t.Errorf("got %+v, %v", p, err)
	}
}

// Between the primary's going and the standby's coming, the service has no node.
func TestTheStandbyThatIsAboutToTakeOverNeedsForce(t *testing.T) {
	standby := func(port uint16) members.Mark { return marked(port, registry.CauseStandby) }
	primary, disabled := node(9, 100), node(9, 100)
	primary.Exclusive, disabled.Exclusive, disabled.Disabled = true, true, true
	for name, c := range map[string]struct {
		nodes []registry.Instance
		marks []members.Mark
		want  string
	}{
		"no primary":         {nil, []members.Mark{standby(1)}, "db"},
		"a disabled primary": {[]registry.Instance{disabled}, []members.Mark{standby(1)}, "db"},
		"a primary":          {[]registry.Instance{primary}, []members.Mark{standby(1)}, ""},
		"another standby":    {nil, []members.Mark{standby(1), standby(2)}, ""},
	} {
		service := newService(members.Facts{Service: "db", Nodes: c.nodes, Marks: c.marks})
		if got := emptiedByDisablingFirst(t, service); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhyAnInstanceGetsNoTraffic(t *testing.T) {
	primary := node(2, 100)
	primary.Exclusive = true
	if beside := serviceOf(node(1, 100), primary); beside.Healthy != 1 || !strings.Contains(strings.Join(beside.Instances[0].Why(), ";"), "--exclusive") {
		t.Errorf("beside a primary: %+v", beside.Instances)
	}

	// A Curator node cannot say weight 0, so its sidecar replaces it by a mark.
	rule := registry.Rule{Host: "10.0.0.1", Port: 1, Weight: new(0), Note: registry.NewNote("ann", "", time.Now())}
	weightless := newService(members.Facts{Rules: map[string]registry.Rule{"a": rule}, Marks: []members.Mark{marked(1, registry.CauseDisabled)}})
	if why := weightless.Instances[0].Why(); len(why) != 1 || !strings.HasPrefix(why[0], "weight 0 by ann") {
		t.Errorf("with weight 0: %q", why)
	}
}
