package admin

import (
	"fmt"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

func followedService(name string, instances uint16, tags ...string) (f api.Followed) {
	f.Name = name
	for port := range instances {
		f.Instances = append(f.Instances, api.Instance{Address: netip.IPv6Loopback(), Port: port, Tags: tags})
	}
	return f
}

func statusFollowing(followed ...api.Followed) api.Status {
	return api.Status{Headline: "All is well.", Domains: []string{"zk.local"}, Session: api.Session{State: session.Connected}, Followed: followed}
}

func render[View any](t *testing.T, file string, view View) string {
	t.Helper()
	w := httptest.NewRecorder()
	if err := renderPage(w, file, view); err != nil {
		t.Fatal(err)
	}
	return w.Body.String()
}

func TestALongTableBeginsWithTroubleAndItsPagesHoldEveryInstance(t *testing.T) {
	f := followedService("orders", 1000)
	f.States = []catalog.InstanceState{{Address: f.Instances[500].AddrPort().String(), Status: members.Because(members.CauseHeld)}}
	f.SetTraffic([]api.Traffic{{Address: f.Instances[900].AddrPort(), EjectedUntil: time.Now()}})
	var ports []uint16
	for page := 1; ; page++ {
		table, _ := newServiceTable(f, "zk.local", pageQuery{Service: "orders", page: page})
		for _, row := range table.Rows.Items {
			ports = append(ports, netip.MustParseAddrPort(row.Address).Port())
			if row.Share != 0.1 {
				t.Fatalf("where nobody has weight, the share is %v", row.Share)
			}
		}
		if table.Rows.Next == "" {
			break
		}
	}
	if ports[0] != 900 || ports[1] != 500 || len(ports) != 1000 || len(slices.Compact(slices.Sorted(slices.Values(ports)))) != 1000 {
		t.Errorf("%d rows, beginning with %v", len(ports), ports[:2])
	}
	for page, from := range map[int]int{-1: 1, 1 << 62: 951} {
		if got := pageOf(ports, rowsPerPage, pageQuery{page: page}).From; got != from {
			t.Errorf("page %d begins at %d", page, got)
		}
	}
}

func TestThePageHasABoundedSize(t *testing.T) {
	tags := slices.Repeat([]string{strings.Repeat("t", 1000)}, 100)
	status := statusFollowing(followedService("large", 200, tags...))
	services := []fleet.Service{{Name: "large", Instances: slices.Repeat([]fleet.Instance{{Status: members.Because(registry.CauseFailed), Tags: tags}}, 200)}}
	for i := range 2000 {
		status.Followed = append(status.Followed, followedService(fmt.Sprint("service-", i), uint16(i%3)))
		services = append(services, fleet.Service{Name: fmt.Sprint("service-", i)})
	}
	for _, q := range []pageQuery{{}, {Service: "large"}, {Filter: "large"}} {
		view := fleetView{pageFrame: newPageFrame(status, q)}
		if q.Service != "" {
			view.arrange(services[:1], nil)
		} else {
			view.arrange(services, nil)
		}
		for _, page := range []string{render(t, "sidecar.html", newSidecarView(status, q)), render(t, "fleet.html", view)} {
			if len(page) > 100<<10 || !strings.Contains(page, "And 662 more problems") {
				t.Errorf("%+v gives %d bytes, or does not count the problems that it leaves out", q, len(page))
			}
		}
	}
}

func TestTheWorstNoticeLeadsAndTheHeadlineFollows(t *testing.T) {
	status := statusFollowing(followedService("billing", 0))
	status.Unanswered = []api.Unanswered{{Name: "nosuch"}}
	frame := newPageFrame(status, pageQuery{})
	if frame.Lead.Followed != "billing" || frame.Lead.Severity != api.Bad || len(frame.Others.Items) != 2 || frame.Others.Items[0].Text != status.Headline {
		t.Errorf("%v leads, and then come %v", frame.Lead, frame.Others)
	}
}

func TestAStrayBacktickDoesNotBreakACommand(t *testing.T) {
	want := []span{{"Bob`s disk. Run ", "zksidecar resume"}, {Text: "."}}
	if got := spansOf("Bob`s disk. Run `zksidecar resume`."); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
