//go:build operate

package operate

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/doctor"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// ownAddress is that of the host which rig.OnOwnHost makes.
const ownAddress = "10.0.0.5"

// wantFindings runs the doctor. Each of want is "LEVEL TOPIC: WORDS", and together
// they are all that is not ok, in order.
func wantFindings(t *testing.T, s *rig.Sidecar, args string, want ...string) {
	t.Helper()
	result := s.Command(append([]string{"doctor", "--json"}, strings.Fields(args)...)...)
	var findings []doctor.Finding
	if err := json.Unmarshal([]byte(result.Stdout), &findings); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	findings = slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.OK })
	for _, f := range findings {
		t.Logf("%s %s: %s\n\t%s", f.Level, f.Topic, f.Message, f.Fix)
		if f.Fix == "" || !strings.Contains(contentOf(t, "docs/troubleshooting.md"), "`"+f.Topic+"`") {
			t.Errorf("%s has no fix, or no entry in the manual", f.Topic)
		}
	}
	if !slices.EqualFunc(findings, want, func(f doctor.Finding, want string) bool {
		kind, words, _ := strings.Cut(want, ": ")
		return kind == string(f.Level)+" "+f.Topic && strings.Contains(f.Message+" "+f.Fix, words)
	}) {
		t.Errorf("doctor %s should find %q", args, want)
	}
	if sick := slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Problem }); sick != (result.Status == 1) {
		t.Errorf("the exit status is %d", result.Status)
	}
}

func TestDoctor(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, string){
			"resolver": doctorResolver, "addresses": doctorAddresses, "ZooKeeper": doctorZooKeeper, "names": doctorNames, "Java": doctorJava,
		} {
			addr, chroot := zktest.Shared(t)
			t.Run(name, func(t *testing.T) { test(t, addr+chroot) })
		}
	})
}

func doctorResolver(t *testing.T, connect string) {
	const name = "orders.zk.local"
	service, usual := rig.StartOrders(t, connect, ownAddress)
	t.Run("no DNS for programs", func(t *testing.T) {
		rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.2\n")
		wantFindings(t, usual, "orders", "note resolver: leads to 127.0.0.2")
		wantFindings(t, usual, name, "problem resolver: cannot name a port, so give --dns 127.0.0.1:53")
		if printed := usual.Command("doctor", name).Stdout; !strings.Contains(printed, "\nPROBLEM  Programs on") || !strings.HasSuffix(printed, "\nFound 1 problem.\n") {
			t.Errorf("it prints:\n%s", printed)
		}
		t.Setenv("http_proxy", "http://"+usual.Proxy)
		wantFindings(t, usual, name, "note resolver: leads to 127.0.0.2")
	})

	sidecar := rig.StartSidecar(t, connect, "--dns=127.0.0.1:53", "--dns-forward=127.0.0.2")
	sidecar.AwaitInstances("orders", service.Addr)
	for _, healthy := range []string{"", "orders", name, "Orders.ZK.Internal."} {
		wantFindings(t, sidecar, healthy)
	}
	for _, c := range []struct{ file, content, want string }{
		{"/etc/resolv.conf", "nameserver 127.0.0.1\nnameserver 127.0.0.2\n", "problem second-server: lists 127.0.0.2 beside"},
		{"/etc/resolv.conf", "nameserver 127.0.0.53\n", "problem mdns: `Domains=~zk.local`"},
		{"/etc/nsswitch.conf", "hosts: files\n", "problem resolver: never asks DNS"},
		// The module need not be installed for this to end the search.
		{"/etc/nsswitch.conf", "hosts: files mdns4_minimal [NOTFOUND=return UNAVAIL=return] dns\n", "problem mdns: keeps .local for mDNS"},
		{"/etc/hosts", "10.0.0.99 " + name + "\n", "problem resolver: to [10.0.0.99]"},
	} {
		t.Run(c.want, func(t *testing.T) {
			rig.ReplaceFile(t, c.file, c.content)
			wantFindings(t, sidecar, name, c.want)
		})
	}
	t.Run("mDNS that lets the name through", func(t *testing.T) {
		rig.ReplaceFile(t, "/etc/nsswitch.conf", "hosts: files mdns4_minimal [NOTFOUND=return] dns\n")
		wantFindings(t, sidecar, name)
	})
	t.Run("http_proxy", func(t *testing.T) {
		t.Setenv("http_proxy", "http://127.0.0.9:3128")
		wantFindings(t, sidecar, name, "problem http-proxy: 127.0.0.9:3128")
		t.Setenv("no_proxy", ".zk.local")
		wantFindings(t, sidecar, name)
	})

	second, _ := rig.StartOrders(t, connect, ownAddress)
	sidecar.AwaitInstances("orders", service.Addr, second.Addr)
	wantFindings(t, sidecar, name, "problem ports: on different ports")
	wantFindings(t, sidecar, "", "note ports: on different ports")
	sidecar.Stop()
	sidecar.Args = append(sidecar.Args, "--dns-to-proxy=orders")
	sidecar.Start()
	sidecar.AwaitInstances("orders", service.Addr, second.Addr)
	wantFindings(t, sidecar, name)
}

// startWithoutDNS keeps the findings about DNS out of the way.
func startWithoutDNS(t *testing.T, connect string, phase api.Phase, flags ...string) *rig.Sidecar {
	t.Helper()
	sidecar := rig.StartSidecar(t, connect, slices.Concat(rig.Fast, flags, []string{"--dns=off"})...)
	sidecar.AwaitPhase(phase)
	return sidecar
}

func doctorAddresses(t *testing.T, connect string) {
	shy := rig.StartService(t, "127.0.0.1")
	_, port, _ := net.SplitHostPort(shy.Addr)
	flags := []string{"--service=shy", "--port", port, "--advertise", ownAddress}
	wantFindings(t, startWithoutDNS(t, connect, api.Unhealthy, flags...), "", "problem loopback: listens on "+shy.Addr+" only")
	fooled := startWithoutDNS(t, connect, api.Registered, append(flags, "--check=http://"+shy.Addr+"/health")...)
	wantFindings(t, fooled, "shy", "problem loopback: only", "problem instances: no connection from this host")
	shy.Kill()
	fooled.AwaitPhase(api.Unhealthy)
	wantFindings(t, fooled, "", "problem registration: the check http://")

	rig.Output(t, "ip", "-batch", rig.TempFile(t, "commands", `
link add docker0 type bridge
address add 172.18.0.1/16 dev docker0
link set docker0 up
address add 172.17.0.2/16 dev far0
`))
	defer rig.Output(t, "ip", "-batch", rig.TempFile(t, "commands", "link delete docker0\naddress flush dev far0\n"))
	advertising := func(ip string) *rig.Sidecar {
		return startWithoutDNS(t, connect, api.Registered, rig.StartService(t, ip).Flags("orders")...)
	}
	wantFindings(t, advertising("172.18.0.1"), "", "problem bridge: on docker0")
	rig.Cover(t, "/run", strings.TrimSuffix(rig.TempFile(t, ".containerenv", ""), ".containerenv"))
	wantFindings(t, advertising("172.17.0.2"), "", "problem bridge: its container's address")
	wantFindings(t, advertising(ownAddress), "")

	twice := rig.StartService(t, ownAddress).Flags("twice")
	startWithoutDNS(t, connect, api.Registered, twice...)
	second := startWithoutDNS(t, connect, api.Registered, twice...)
	zktest.Eventually(t, "the conflict is seen", func() bool { return second.Status().Services[0].Problem != "" })
	wantFindings(t, second, "", "problem registration: Another sidecar also registers twice")
}

func doctorZooKeeper(t *testing.T, connect string) {
	nobody := zktest.Addr(t)
	absent := rig.NewSidecar(t, connect)
	wantFindings(t, absent, "--zk "+connect, "problem sidecar: No sidecar listens")
	wantFindings(t, absent, "--zk "+nobody+","+connect+"/typo", "problem sidecar: ", "note zookeeper: "+nobody+" cannot be reached", "note zookeeper: /typo does not exist")
	wantFindings(t, absent, "--session-timeout=1s --zk "+nobody, "problem sidecar: ", "problem zookeeper: "+nobody+" refused the connection")

	addr, chroot, _ := strings.Cut(connect, "/")
	relay, service := zktest.NewRelay(t, addr), rig.StartService(t, ownAddress)
	sidecar := startWithoutDNS(t, relay.Addr+"/"+chroot, api.Registered, service.Flags("orders")...)
	wantFindings(t, absent, "--session-timeout=1s --zk "+service.Addr, "problem sidecar: ", "problem zookeeper: client port")
	relay.Refuse()
	zktest.Eventually(t, "it has tried again", func() bool { return strings.Contains(sidecar.Status().Session.Problem, "closed the connection") })
	wantFindings(t, sidecar, "", "problem zookeeper: Send `srvr`", "problem registration: ZooKeeper is unreachable")

	observer := zktest.Observe(t, connect)
	observer.Put("/dubbo/closed/providers", "")
	if _, err := observer.Conn.SetACL(observer.Chroot+"/dubbo/closed/providers", zk.WorldACL(zk.PermRead), -1); err != nil {
		t.Fatal(err)
	}
	refused := startWithoutDNS(t, connect, api.Unconfirmed, service.Flags("closed")...)
	zktest.Eventually(t, "it is refused", func() bool { return refused.Status().Services[0].Problem != "" })
	wantFindings(t, refused, "", "problem registration: --zk-auth-file")

	if _, err := observer.Conn.Create(observer.Chroot+"/services", nil, 0, zk.DigestACL(zk.PermAll, "owner", "password")); err != nil {
		t.Fatal(err)
	}
	wantFindings(t, absent, "--zk "+connect, "problem sidecar: ", "problem zookeeper: The list of services cannot be read")
}

func doctorNames(t *testing.T, connect string) {
	observer, service := zktest.Observe(t, connect), rig.StartService(t, ownAddress)
	observer.Put("/dubbo/idle/providers", "")
	putProvider(observer, "grey", "http://"+service.Addr+"/grey?dubbo.tag=trial")
	sidecar := startWithoutDNS(t, connect, api.Registered, service.Flags("orders")...)
	sidecar.AwaitInstances("orders", service.Addr)
	for name, want := range map[string]string{
		"oders":         "the nearest name is orders",
		"orders.consul": "its domain against zk.local and zk.internal",
		"canary.orders": "Take off a selector",
		"idle":          "has no instance",
		"grey":          "trial.grey",
	} {
		wantFindings(t, sidecar, name, "problem service: "+want)
		wantFindings(t, rig.NewSidecar(t, connect), name+" --zk "+connect, "problem sidecar: ", "problem service: "+want)
	}
	wantFindings(t, sidecar, "orders.zk.local", "problem dns: is off")
	sidecar.Command("maint", "on", "--reason=\x1b[2J")
	wantFindings(t, sidecar, "", "note registration: maint off")
	if printed := sidecar.Command("doctor").Stdout; !strings.Contains(printed, `(\x1b[2J)`) {
		t.Errorf("it prints %q", printed)
	}
	putProvider(observer, "Twin", "http://"+service.Addr+"/Twin")
	putProvider(observer, "twin", "http://"+service.Addr+"/twin")
	wantFindings(t, rig.NewSidecar(t, connect), "twin --zk "+connect, "problem sidecar: ", "problem service: share the DNS name twin")
}

func doctorJava(t *testing.T, connect string) {
	observer, service := zktest.Observe(t, connect), rig.StartService(t, ownAddress)
	const greeter = "com.example.Greeter"
	sidecar := startWithoutDNS(t, connect, api.Registered, service.Flags(greeter, "--protocol=tri")...)
	// A mapping outlives its application, and alone means nothing.
	observer.Put("/dubbo/mapping/"+greeter, "greeter-app")
	wantFindings(t, sidecar, "")
	observer.Put("/services/greeter-app/10.0.0.7:50051", "")
	putProvider(observer, greeter, "tri://10.0.0.7:50051/"+greeter+"?application=greeter-app")
	wantFindings(t, sidecar, "")
	putProvider(observer, greeter, "dubbo://10.0.0.8:20880/"+greeter+"?release=2.7.23")
	putProvider(observer, greeter, "dubbo://10.0.0.9:20880/"+greeter+"?seq=0000000001")
	wantFindings(t, sidecar, "", "problem dubbo3: not call 10.0.0.9:20880, because greeter-app also offers it", "note dubbo3: not call 10.0.0.8:20880,")
	observer.Remove("/services/greeter-app")

	methods := strings.Repeat("m", 50_000)
	for i := range 17 {
		observer.Put("/dubbo/large/providers/"+url.QueryEscape(fmt.Sprintf("dubbo://%s/large?pid=%d&methods=%s", service.Addr, i, methods)), "")
		if i == 10 {
			zktest.Eventually(t, "it is known", func() bool { return len(sidecar.Instances("large")) > 0 })
			wantFindings(t, sidecar, "large")
		}
	}
	wantFindings(t, sidecar, "large", "problem directory: The 17 names in /dubbo/large/providers take 81%")
	wantFindings(t, rig.NewSidecar(t, connect), "--zk "+connect, "problem sidecar: ", "problem directory: take 81%")
}

func TestDoctorFindsServersOfTwoEnsembles(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, _ := zktest.Shared(t)
		both := addr + "," + zktest.Start(t, zktest.Options{}).ConnectString()
		sidecar := rig.StartSidecar(t, both, "--dns=127.0.0.1:53", "--dns-forward=127.0.0.2")
		zktest.Eventually(t, "the sidecar has a session", func() bool { return sidecar.Status().Session.Sessions > 0 })
		wantFindings(t, sidecar, "", "problem zookeeper: different ensembles")
		sidecar.Stop()
		wantFindings(t, sidecar, "--zk="+both, "problem sidecar: No sidecar", "problem zookeeper: different ensembles")
	})
}
