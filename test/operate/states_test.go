//go:build operate

package operate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// drawnAddress is what ZooKeeper holds for one address of a service.
type drawnAddress struct {
	Providers []string // the parameters of each node
	Spring    string   // the status of a Curator node, or empty
	Marks     []string
	Rule      string
}

var addressGenerator = rapid.Custom(func(t *rapid.T) drawnAddress {
	params := rapid.SampledFrom([]string{"weight=5", "group=eu", "zksidecar_exclusive=true", "group=us&disabled=true", "dubbo.tag=gray", "weight=0", "version=2"})
	causes := rapid.SampledFrom([]string{"failed", "starting", "drain", "maintenance", "stop", "disabled", "standby", "a-later-cause"})
	return drawnAddress{
		Providers: rapid.SliceOfNDistinct(params, 0, 2, rapid.ID).Draw(t, "providers"),
		Spring:    rapid.SampledFrom([]string{"", "", "", "UP", "OUT_OF_SERVICE"}).Draw(t, "spring"),
		Marks:     rapid.SliceOfNDistinct(causes, 0, 2, rapid.ID).Draw(t, "marks"),
		Rule:      rapid.SampledFrom([]string{"", "", "", "disabled=true", "weight=3", "disabled=true&group=*&version=*"}).Draw(t, "rule"),
	}
})

func putService(o *zktest.Observer, name string, addresses []drawnAddress) {
	layout := registry.DefaultLayout
	o.Put(layout.Marks(name), "")
	o.Put(layout.Providers(name), "")
	_, marks, _ := o.Conn.Exists(o.Chroot + layout.Marks(name))
	for i, drawn := range addresses {
		host := fmt.Sprint("127.0.0.", i+1)
		for _, params := range drawn.Providers {
			o.Put(layout.Providers(name)+"/"+url.QueryEscape("http://"+host+":80/"+name+"?zksidecar_marks="+registry.MarksID(*marks)+"&"+params), "")
		}
		if drawn.Spring != "" {
			o.Put(layout.CuratorDir(name)+"/"+host, fmt.Sprintf(
				`{"id":"%s:80?zksidecar&zksidecar_marks=%s","address":%[1]q,"port":80,"payload":{"metadata":{"instance_status":%[3]q}}}`, host, registry.MarksID(*marks), drawn.Spring))
		}
		for n, cause := range drawn.Marks {
			o.Put(fmt.Sprintf("%s/%s:80,%s,%d", layout.Marks(name), host, cause, n), "{}")
		}
		if drawn.Rule != "" {
			o.Put(layout.Configurators(name)+"/"+url.QueryEscape("override://"+host+":80/"+name+"?category=configurators&"+drawn.Rule), "")
		}
	}
}

// Callers, commands, pages, metrics and doctor must give each instance the same state and cause.
func TestEverythingShowsTheSameStates(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		o, sidecar := zktest.Observe(t, addr+chroot), rig.StartSidecar(t, addr+chroot)
		seen := map[members.Status]int{}
		for seed := range 60 {
			name := fmt.Sprint("service-", seed)
			putService(o, name, rapid.SliceOfN(addressGenerator, 2, 5).Example(seed))
			want := map[string]members.Status{}
			var listed []fleet.Instance
			decode(t, rig.Run(t, "instances", name, "--all", "--json", "--zk", addr+chroot).Stdout, &listed)
			for _, in := range listed {
				want[in.Address()] = in.Status
				seen[in.Status]++
			}
			zktest.Eventually(t, "the name is known", func() bool { _, err := sidecar.Service(name); return err == nil })
			for where, got := range statesShown(t, sidecar, name) {
				if !maps.Equal(got, want) {
					t.Errorf("for %s, %s has %v, and instances has %v", name, where, got, want)
				}
			}
			checkCountsAndWords(t, sidecar, name, want)
		}
		if len(seen) < 12 {
			t.Errorf("too few kinds were drawn: %v", seen)
		}
	})
}

func decode[T any](t *testing.T, text string, into *T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
}

func adminText(t *testing.T, s *rig.Sidecar, path string) string {
	_, body := rig.Fetch(t, http.MethodGet, "http://"+s.Admin+path)
	return body
}

// statesShown gives the states by address, for each place that has them as data.
func statesShown(t *testing.T, s *rig.Sidecar, name string) map[string]map[string]members.Status {
	all := s.Status().Followed
	followed := all[slices.IndexFunc(all, func(f api.Followed) bool { return f.Name == name })]

	// A healthy instance is one that some name reaches.
	called := map[string]members.Status{}
	for _, address := range slices.Concat(s.Instances(name), s.Instances("gray."+name)) {
		called[address] = members.Status{State: members.Healthy}
	}
	for _, state := range followed.States {
		if _, isCalled := called[state.Address]; !isCalled {
			called[state.Address] = state.Status
		}
	}

	var groups []struct {
		Targets []string
		Labels  map[string]string
	}
	decode(t, adminText(t, s, "/v1/prometheus?service="+name), &groups)
	targets := maps.Clone(followed.AllStates())
	maps.DeleteFunc(targets, func(_ string, status members.Status) bool { return status.State != members.Gone }) // those are no targets
	for _, g := range groups {
		targets[g.Targets[0]] = members.Status{State: members.State(g.Labels["__meta_zksidecar_state"]), Cause: registry.Cause(g.Labels["__meta_zksidecar_cause"])}
	}
	return map[string]map[string]members.Status{"the status": followed.AllStates(), "the traffic": called, "Prometheus": targets}
}

var (
	tags      = regexp.MustCompile(`(<[^>]*>|\s)+`)
	stateWord = regexp.MustCompile(` (healthy|sick|disabled|standby|fenced|gone) `)
)

func checkCountsAndWords(t *testing.T, s *rig.Sidecar, name string, want map[string]members.Status) {
	counts, metrics := map[members.Status]int{}, adminText(t, s, "/metrics")
	for _, status := range want {
		counts[status]++
	}
	for status, count := range counts {
		if line := fmt.Sprintf("zksidecar_instance_states{cause=%q,service=%q,state=%q} %d\n", status.Cause, name, status.State, count); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
	doctor := s.Command("doctor", name).Stdout
	for address, status := range want {
		if says := strings.Contains(doctor, address+" "+status.Reason()); status.State == members.Sick && counts[status] < 3 && !says {
			t.Errorf("for %s at %s, doctor does not say %v:\n%s", name, address, status, doctor)
		}
	}
	for _, page := range []string{"/", "/fleet"} {
		rows := strings.Split(adminText(t, s, page+"?service="+name), "<tr>")
		for address, status := range want {
			if !slices.ContainsFunc(rows, func(row string) bool {
				row, _, _ = strings.Cut(row, "</tr>")
				text := html.UnescapeString(tags.ReplaceAllString(row, " "))
				// The fleet view gives the override in place of these words.
				explained := strings.Contains(text, status.Reason()) || status.Cause == registry.CauseDisabled && strings.Contains(text, "override://")
				// The sidecar's own view names no state for an instance that is simply healthy.
				state := cmp.Or(stateWord.FindString(text), " healthy ")
				return strings.Contains(text, " "+address+" ") && state == " "+string(status.State)+" " && explained
			}) {
				t.Errorf("for %s at %s, the page %s does not say %v", name, address, page, status)
			}
		}
	}
}
