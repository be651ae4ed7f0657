package dubbo

import (
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func TestWhichGroupAndVersionGetsACall(t *testing.T) {
	// A provider is written as GROUP:VERSION.
	for _, c := range []struct{ name, split, providers, want string }{
		{"a.B", "", "eu:1 eu:1", "eu:1 eu:1"},
		{"a.B", "", "eu: : :2", ":"},
		{"a.B", "", "eu:1.0 us:", `["eu.v1-0." "us."]`},
		{"a.B", "", "eu: eu:2", `["eu." "eu.v2."]`},
		{"eu.a.B", "", "eu: eu:2", "eu:"},
		{"v2.a.b", "", "eu:2 :2", ":2"},
		{"a.B", "v2", ":1 :2", ":1 :2"},
		{"a.B", "v2", ": :1 :2 eu:2", ": :2"},
		{"a.B", "v2", ":1 :2 :3", `["v1." "v3."]`},
		{"a.B", "canary", ":1 :2", `["v1." "v2."]`},
	} {
		selection := &catalog.Selection{Snapshot: &catalog.Snapshot{Name: "a.B"}}
		if c.split != "" {
			selection.Snapshot.Policy.Split = []registry.Share{{Selector: c.split, Percent: 10}}
		}
		for provider := range strings.FieldsSeq(c.providers) {
			group, version, _ := strings.Cut(provider, ":")
			selection.Endpoints = append(selection.Endpoints, &catalog.Endpoint{Instance: registry.Instance{Protocol: registry.Dubbo, Group: group, Version: version}})
		}
		chosen, err := chooseVariants(c.name, selection)
		var allowed []string
		for _, e := range selection.Endpoints {
			if chosen.allow(e) {
				allowed = append(allowed, e.Group+":"+e.Version)
			}
		}
		if got := strings.Join(allowed, " "); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
