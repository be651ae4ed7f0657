//go:build interop

package interop

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// greeter is the interface that the Dubbo programs serve and call.
const greeter = "com.example.Greeter"

var layout = registry.Layout{Dubbo: "/dubbo", Curator: "/services"}

// zooKeeper39 is the release from Maven Central. The zero Options run the
// installed one, which on Debian is 3.8.
func zooKeeper39(t *testing.T) zktest.Options {
	t.Helper()
	return zktest.Options{ClassPath: classPath(t, "curator")}
}

// fleet is a ZooKeeper server and the Dubbo programs of one version around it.
type fleet struct {
	t      *testing.T
	module string // "dubbo2" or "dubbo3"
	zk     string
	nodes  *zktest.Observer
}

// newFleet pairs the newer Dubbo with the newer ZooKeeper, so that the suite
// covers both of each.
func newFleet(t *testing.T, module string) *fleet {
	t.Helper()
	var server zktest.Options
	if module == "dubbo3" {
		server = zooKeeper39(t)
	}
	zk := zktest.Start(t, server).ConnectString()
	return &fleet{t, module, zk, zktest.Observe(t, zk)}
}

// eachDubbo runs a test on Dubbo 2.7 and 3.3, side by side.
func eachDubbo(t *testing.T, test func(*testing.T, *fleet)) {
	t.Parallel()
	for _, module := range []string{"dubbo2", "dubbo3"} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			test(t, newFleet(t, module))
		})
	}
}

// start runs a Dubbo program. Settings are Dubbo's properties less "dubbo.". properties begin with -D.
func (f *fleet) start(class, name string, settings []string, properties ...string) *javaPeer {
	f.t.Helper()
	args := []string{name}
	for _, setting := range append([]string{
		"application.name=" + name,
		"application.logger=slf4j",
		"application.qos-enable=false",
		"registry.address=zookeeper://" + f.zk,
		"registry.timeout=60000",
		"config-center.address=zookeeper://" + f.zk,
		"config-center.timeout=60000",
	}, settings...) {
		args = append(args, "-Ddubbo."+setting)
	}
	return startJava(f.t, f.module, class, append(args, properties...)...)
}

// provider is a Dubbo provider that answers with its name.
type provider struct {
	*javaPeer
	port string
}

// provider starts a provider that registers itself, as the application name.
func (f *fleet) provider(name string, settings ...string) provider {
	f.t.Helper()
	port := strconv.Itoa(zktest.Port(f.t))
	// Without this a new Java provider gets almost no calls for ten minutes.
	usual := []string{"protocol.name=dubbo", "protocol.port=" + port, "provider.warmup=0"}
	var properties []string
	if f.module == "dubbo2" {
		// Its metadata service would take the first free port from 20880, and two providers can choose the same.
		properties = []string{"-DDUBBO_PORT_TO_BIND=" + port}
	}
	return provider{f.start("Provider", name, append(usual, settings...), properties...), port}
}

// unregistered starts a provider that knows nothing of ZooKeeper.
func (f *fleet) unregistered(name string, settings ...string) provider {
	f.t.Helper()
	return f.provider(name, append(settings, "registry.address=N/A", "config-center.address=")...)
}

// addr is where the provider says that it is.
func (p provider) addr() string { return hostIP + ":" + p.port }

// sidecarFor starts a sidecar that registers a provider.
func (f *fleet) sidecarFor(p provider, flags ...string) *rig.Sidecar {
	f.t.Helper()
	usual := []string{"--service", greeter, "--advertise", hostIP, "--port", p.port, "--protocol", "dubbo"}
	return rig.StartSidecar(f.t, f.zk, slices.Concat(rig.Fast, usual, flags)...)
}

type consumer struct{ *javaPeer }

func (f *fleet) consumer(settings ...string) consumer {
	f.t.Helper()
	// Dubbo 3 otherwise takes in changes to the registry every five seconds.
	return consumer{f.start("Consumer", "caller", append(settings, "registry.parameters.delay-notification=0"))}
}

// calls is the size of one round. Of two equal providers, one would miss a
// whole round once in 2^99.
const calls = 100

// call makes a round of calls, and counts them by who answered, or as "failed".
func (c consumer) call(reference ...string) map[string]int {
	c.t.Helper()
	c.send("%d %s", calls, strings.Join(reference, " "))
	return c.readAnswers()
}

func (c consumer) readAnswers() map[string]int {
	c.t.Helper()
	line := c.readLine()
	answers := map[string]int{}
	for entry := range strings.SplitSeq(strings.Trim(line, "{}"), ", ") {
		name, count, _ := strings.Cut(entry, "=")
		n, err := strconv.Atoi(count)
		if err != nil {
			c.t.Fatalf("the consumer answered %q", line)
		}
		answers[name] = n
	}
	return answers
}

// awaitAnswersFrom waits for a round in which exactly these providers answer,
// in alphabetical order, and no call fails.
func (c consumer) awaitAnswersFrom(names string, reference ...string) {
	c.t.Helper()
	eventuallyEqual(c.t, "who answers", names, func() string {
		return strings.Join(slices.Sorted(maps.Keys(c.call(reference...))), " ")
	})
}
