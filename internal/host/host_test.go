package host

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/session"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.steps", "100")); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// newHost never reaches ZooKeeper, and its session timeout of zero ends each wait for that at once.
func newHost(t tester, stateDir, environment string) *Host {
	log := slog.New(slog.DiscardHandler)
	h := New(t.Context(), Options{
		Options:  hostservice.Options{Client: session.New(session.Options{}, log)},
		StateDir: stateDir, Environment: environment,
	}, log)
	t.Cleanup(h.Wait)
	return h
}

func at(name string, port uint16) config.Service {
	cfg := config.Service{Port: port, AdvertisePort: port}
	cfg.Name = name
	return cfg
}

func apply(h *Host, services ...config.Service) *Host {
	h.Apply(Settings{Services: services, MayGrow: true, Admin: netip.MustParseAddrPort("127.0.0.1:8055")})()
	return h
}

// upgrade passes the state through JSON to a Host with the same options.
func upgrade(t tester, old *Host, services ...config.Service) *Host {
	message, err := json.Marshal(old.Pause())
	must(t, err)
	return takeOver(t, newHost(t, old.opts.StateDir, old.opts.Environment), string(message), services...)
}

func takeOver(t tester, h *Host, message string, services ...config.Service) *Host {
	var paused State
	must(t, json.Unmarshal([]byte(message), &paused))
	h.Inherit(paused)
	apply(h, services...).InheritFlags()
	return h
}

func wantPhases(t *testing.T, h *Host, want ...api.Phase) {
	t.Helper()
	var got []api.Phase
	for _, service := range h.Status(api.Session{State: session.Connected}) {
		got = append(got, service.Phase)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the phases are %v, want %v", got, want)
	}
}

func TestMaintenanceOutlastsARestartAndAChangeOfPort(t *testing.T) {
	dir := t.TempDir()
	start := func(port uint16) *Host { return apply(newHost(t, dir, "prod"), at("orders", port)) }
	h := start(80)
	must(t, h.SetMaintenance("orders", true, "disk"))
	wantPhases(t, start(80), api.InMaintenance)
	apply(h, at("orders", 81))
	wantPhases(t, start(81), api.InMaintenance)
	wantPhases(t, start(80), api.Starting)
}

func TestMaintenanceThatCannotBeSavedChangesNothing(t *testing.T) {
	h := apply(newHost(t, "", "prod"), at("orders", 80))
	for _, name := range []string{"orders", ""} {
		if h.SetMaintenance(name, true, "") == nil {
			t.Fatal("maintenance began with no state directory")
		}
	}
	wantPhases(t, apply(h, at("orders", 80), at("added", 80)), api.Starting, api.Starting)
}

func TestADrainOfAllLastsWhileOneServiceOfANameIsDrained(t *testing.T) {
	h := apply(newHost(t, "", "prod"), at("a", 80), at("a", 81))
	_, err := h.Drain("", false)
	must(t, err)
	h.all()[0].Resume() // as its restart would
	wantPhases(t, upgrade(t, h, at("a", 80), at("a", 81), at("b", 80)), api.Starting, api.Drained, api.Drained)
}

func TestADrainOfAllIsOverWhenEachServiceHasRestarted(t *testing.T) {
	h := apply(newHost(t, "", "prod"), at("a", 80))
	_, err := h.Drain("", false)
	must(t, err)
	h.all()[0].Resume() // as its restart would
	_, err = h.Drain("a", false)
	must(t, err)
	wantPhases(t, apply(h, at("a", 80), at("b", 80)), api.Drained, api.Starting)
}

func TestAnUpgradeFromTheReleaseGivesEachFlagItsEnvironment(t *testing.T) {
	dir := t.TempDir()
	must(t, apply(newHost(t, dir, ""), at("a", 80)).SetMaintenance("", true, ""))
	message := func(maintenance string) string {
		return fmt.Sprintf(`{"services":[{"name":"a","port":80,"advertise_port":80,"health":"unknown","maintenance":%s}],
			"maintenance":%[1]s,"state_dir":%q,"admin":"127.0.0.1:8055"}`, maintenance, dir)
	}
	wantPhases(t, takeOver(t, newHost(t, dir, "staging"), message("null"), at("a", 80)), api.Starting)
	wantPhases(t, takeOver(t, newHost(t, dir, "prod"), message("{}"), at("a", 80)), api.InMaintenance)
	wantPhases(t, apply(newHost(t, dir, "staging"), at("a", 80), at("b", 80)), api.Starting, api.Starting)
	wantPhases(t, apply(newHost(t, dir, "prod"), at("a", 80), at("b", 80)), api.InMaintenance, api.InMaintenance)
}

func TestAContainerWhoseChecksNeverDecideIsAwaitedOnlyForAWhile(t *testing.T) {
	container := at("orders", 80)
	container.Container = "orders-1"
	h := apply(newHost(t, "", ""), container)
	const limit = 20 * time.Millisecond
	if began := time.Now(); !h.AwaitContainers(limit) || time.Since(began) < limit {
		t.Error("there was no wait for its first checks")
	}
	h.Pause()
	if h.AwaitContainers(time.Hour) {
		t.Error("a paused container counts as registered")
	}
}

func TestAFinalDrainCoversContainersThatComeBack(t *testing.T) {
	container := at("orders", 80)
	container.Container = "orders-1"
	h := apply(newHost(t, "", ""), container)
	_, err := h.Drain("orders", true)
	must(t, err)
	h = upgrade(t, apply(h))
	if !apply(h, container).Services()[0].Drained {
		t.Error("a container that was out for a while has ended a final drain")
	}
	must(t, apply(h).Resume("orders"))
	if apply(h, container).Services()[0].Drained {
		t.Error("the drain has outlasted a resume")
	}
}
