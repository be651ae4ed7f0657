package e2e

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/host"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// These tests drive a Host directly, because no command can hold an upgrade at the step that they need.

// pauseWithContainer returns a Host that has registered a container, and has then paused for an upgrade.
func pauseWithContainer(t *testing.T) (*host.Host, config.Service, *zktest.Observer) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o, log := zktest.Observe(t, addr+chroot), slog.New(slog.NewTextHandler(t.Output(), nil))
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(app.Close)
	cfg, err := config.Load(config.Sources{LookupEnv: func(string) (string, bool) { return "", false }})
	if err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{"service": "orders", "check-interval": "250ms", "check-timeout": "1m"}
	container, err := cfg.ContainerService("a", labels, netip.MustParseAddrPort(app.Listener.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{addr}, Chroot: chroot}, Timeout: time.Minute}, log)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { client.Run(t.Context()) })
	h := host.New(t.Context(), host.Options{Options: hostservice.Options{Client: client, Layout: cfg.Layout}}, log)
	t.Cleanup(h.Wait)
	h.Apply(host.Settings{Services: []config.Service{container}})
	zktest.Eventually(t, "it is registered", func() bool { return len(h.Services()[0].Nodes) == 1 })
	h.Pause()
	return h, container, o
}

func TestAContainerThatDiesDuringAFailedUpgradeLeaves(t *testing.T) {
	h, _, o := pauseWithContainer(t)
	h.Apply(host.Settings{})
	zktest.Eventually(t, "its node has gone", func() bool { return len(o.Children(providers)) == 0 })
}

func TestAfterATrialOnlyAContainerThatIsStillListedGoesOn(t *testing.T) {
	for name, nodes := range map[string]int{"still listed": 1, "taken out by the new process": 0} {
		t.Run(name, func(t *testing.T) {
			h, container, o := pauseWithContainer(t)
			if nodes == 0 {
				o.Remove(providers + "/" + o.Children(providers)[0])
			}
			container.Health.Rise = 100000
			h.AfterTrial()
			began := time.Now()
			h.Apply(host.Settings{Services: []config.Service{container}})
			zktest.Eventually(t, "it has been checked", func() bool {
				now := h.Services()[0]
				return now.Checks.Results[0].At.After(began) && (nodes == 0 || now.Health == healthcheck.Passing)
			})
			if got := o.Children(providers); len(got) != nodes || nodes == 0 && h.Services()[0].Health != healthcheck.Unknown {
				t.Errorf("the nodes are %v, and the state is %+v", got, h.Services()[0])
			}
		})
	}
}
