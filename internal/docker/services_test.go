package docker

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/test/dockertest"
)

func settings(t *testing.T, flags ...config.Flag) *config.Config {
	t.Helper()
	cfg, err := config.Load(config.Sources{Flags: append(flags, config.Flag{Name: "docker", Value: "true"}), LookupEnv: func(string) (string, bool) { return "", false }})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// outcome lists each service's address, and then each problem.
func outcome(cfg *config.Config, containers ...Container) string {
	services, skipped := Services(cfg, containers)
	var parts []string
	for _, s := range services {
		host := "host"
		if s.Advertise.IsValid() {
			host = s.Advertise.String()
		}
		parts = append(parts, fmt.Sprintf("%s:%d", host, s.AdvertisePort))
	}
	for _, c := range skipped {
		parts = append(parts, c.Name+": "+c.Problem)
	}
	return strings.Join(parts, ", ")
}

// run describes a container of "orders" at 172.17.0.2, from words like those of `docker run`.
func run(name, words string) Container {
	found := dockertest.Container(name, "172.17.0.2", "zksidecar.service=orders")
	var listeners []Listener
	for word := range strings.FieldsSeq(words) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "listener":
			owner, ip, _ := strings.Cut(value, "@")
			listeners = append(listeners, Listener{netip.MustParseAddr(ip), Owner(owner)})
		case "expose":
			found.NetworkSettings.Ports[network.MustParsePort(value)] = nil
		case "publish":
			outside, inside, _ := strings.Cut(value, ">")
			at, port := netip.MustParseAddrPort(outside), network.MustParsePort(inside)
			found.NetworkSettings.Ports[port] = append(found.NetworkSettings.Ports[port], network.PortBinding{HostIP: at.Addr(), HostPort: fmt.Sprint(at.Port())})
		case "fixed-port":
			found.HostConfig.PortBindings = network.PortMap{network.MustParsePort("80"): {{HostPort: value}}}
		case "fixed-ip":
			for _, endpoint := range found.NetworkSettings.Networks {
				endpoint.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: endpoint.IPAddress}
			}
		case "mode":
			found.HostConfig.NetworkMode = container.NetworkMode(value)
			clear(found.NetworkSettings.Networks)
		case "connect":
			name, ip, _ := strings.Cut(value, "@")
			found.NetworkSettings.Networks[name] = &network.EndpointSettings{IPAddress: netip.MustParseAddr(ip)}
		case "health":
			found.State.Health = &container.Health{Status: container.HealthStatus(value)}
		case "paused":
			found.State.Paused = true
		case "stop-signal":
			found.Config.StopSignal = value
		default:
			found.Config.Labels[config.LabelPrefix+key] = value
		}
	}
	c, _ := describe(found)
	c.Listeners = listeners
	return c
}

func TestWhereAContainerIsRegistered(t *testing.T) {
	for _, c := range []struct{ advertise, words, want string }{
		{"", "port=80", "172.17.0.2:80"},
		{"", "expose=80 expose=53/udp", "172.17.0.2:80"},
		{"", "expose=443 publish=0.0.0.0:32768>80", "host:32768"},
		{"", "port=80 publish=0.0.0.0:32768>81", "172.17.0.2:80"},
		{"", "port=80 publish=0.0.0.0:32768>80/udp", "172.17.0.2:80"},
		{"", "publish=[::]:32769>80 publish=0.0.0.0:32768>80", "host:32768"},
		{"fd00::5", "publish=0.0.0.0:32768>80 publish=[::]:32769>80", "fd00::5:32769"},
		{"10.0.0.5", "publish=10.0.1.5:81>80 publish=10.0.0.5:82>80", "10.0.0.5:82"},
		{"10.0.0.5", "publish=10.0.1.5:81>80", "10.0.1.5:81"},
		{"127.0.0.1", "publish=127.0.0.1:81>80", "127.0.0.1:81"},
		{"", "mode=host port=80 listener=this@::", "host:80"},
		{"", "mode=host port=53 listener=this@10.0.0.5 listener=other@127.0.0.53", "host:53"},
		{"127.0.0.1", "mode=host port=80 listener=this@127.0.0.1", "127.0.0.1:80"},
		{"", "port=80 connect=a@172.18.0.2", "172.17.0.2:80"},
		{"", "port=80 mode=z connect=a@172.18.0.2 connect=z@172.19.0.2", "172.19.0.2:80"},
		{"", "publish=0.0.0.0:81>80 connect=a@172.18.0.2 network=a", "172.18.0.2:80"},
		{"", "port=80 health=healthy", "172.17.0.2:80"},
		{"", "exclusive=true publish=0.0.0.0:81>80 fixed-port=81", "host:81"},
		{"", "exclusive=true port=80 fixed-ip", "172.17.0.2:80"},
		{"", "exclusive=true mode=host port=80 listener=this@::", "host:80"},

		{"", "exclusive=true port=80", "a: it is exclusive"},
		{"", "exclusive=true publish=0.0.0.0:32768>80 fixed-ip", "a: it is exclusive"},
		{"", "exclusive=true publish=0.0.0.0:81>80 fixed-port=81-89", "a: it is exclusive"},
		{"", "", "a: it has 0 TCP ports"},
		{"", "expose=80 expose=81", "a: it has 2 TCP ports"},
		{"", "port=http", `a: zksidecar.port is "http"`},
		{"", "port=8080 publish=0.0.0.0:8080>80", "a: zksidecar.port is the published port"},
		{"", "publish=127.0.0.1:81>80", "a: its port is published only at 127.0.0.1:81"},
		{"", "port=80 network=other", "a: it has no address on the network"},
		{"", "port=80 mode=none", "a: it is on no network"},
		{"", "port=80 mode=container:b", "a: it uses the network of another"},
		{"", "mode=host port=80", "a: nothing listens"},
		{"", "mode=host port=80 listener=this@127.0.0.1", "a: nothing listens"},
		{"", "mode=host expose=22 listener=other@0.0.0.0", "a: the host's port 22 belongs to another"},
		{"", "mode=host port=22 listener=this@10.0.1.5 listener=other@10.0.0.5", "a: the host's port 22 belongs to another"},
		{"127.0.0.1", "mode=host port=22 listener=this@10.0.0.5 listener=other@127.0.0.1", "a: the host's port 22 belongs to another"},
		{"", "mode=host port=22 listener=unknown@::", "a: the sidecar cannot see"},
		{"", "port=80 paused", "a: it is paused"},
		{"", "port=80 health=unhealthy", "a: Docker says"},
		{"", "port=80 health=starting", "a: its Docker health check"},
	} {
		if got := outcome(settings(t, config.Flag{Name: "advertise", Value: c.advertise}), run("a", c.words)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.words, got, c.want)
		}
	}
}

func TestAContainerDisplacesNoOtherService(t *testing.T) {
	cfg := settings(t, config.Flag{Name: "service", Value: "orders"}, config.Flag{Name: "port", Value: "80"})
	got := outcome(cfg, run("a", "port=0"), run("b", "mode=host port=80"), run("c", "port=80"))
	if !strings.HasPrefix(got, "host:80, 172.17.0.2:80, a: ") || !strings.HasSuffix(got, "b: this sidecar already registers orders at its address") {
		t.Error(got)
	}
}

func TestWhichSignalsStopAContainer(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		stopSignal, sent string
		stops            bool
	}{{"", "15", true}, {"", "9", true}, {"", "1", false}, {"", "", false}, {"SIGQUIT", "3", true}, {"quit", "3", true}, {"3", "15", false}} {
		fresh := run("a", "port=80 stop-signal="+c.stopSignal)
		signalled := fresh.afterSignal(c.sent, now)
		if got := fresh.after(signalled, now).whyOut(); (got != "") != c.stops {
			t.Errorf("%+v: %q", c, got)
		}
		if got := fresh.after(signalled, now.Add(stopMargin)).whyOut(); got != "" {
			t.Errorf("%+v, when it has ignored the signal: %q", c, got)
		}
		fresh.Started += "later"
		if got := fresh.after(signalled, now).whyOut(); got != "" {
			t.Errorf("%+v, when it has restarted: %q", c, got)
		}
	}
}

func TestHealthOutlastsARestartOfTheEngine(t *testing.T) {
	if got := run("a", "health=starting").after(run("a", "health=healthy"), time.Now()).whyOut(); got != "" {
		t.Error(got)
	}
}
