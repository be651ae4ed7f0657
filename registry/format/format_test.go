package format

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

type sampleNode struct {
	Case, Parent, Name, Data string
	Expect                   []reading
}

type reading struct {
	Address, Protocol string
	Port              uint16
	Weight            int
	Sequence          int64
	Tags, Selectors   []string
}

func sampleNodes(t testing.TB) []sampleNode {
	t.Helper()
	data, err := os.ReadFile("testdata/nodes.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Nodes []sampleNode }
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	return file.Nodes
}

func TestSampleNodesReadAsLabelled(t *testing.T) {
	for _, node := range sampleNodes(t) {
		t.Run(node.Case, func(t *testing.T) {
			var instances []registry.Instance
			if strings.HasPrefix(node.Parent, "/services/") {
				instances, _ = ParseCuratorNode([]byte(node.Data))
			} else if in, err := ParseProvider(node.Name); err == nil {
				instances = append(instances, in)
			}
			var got []reading
			for _, in := range instances {
				if !in.Disabled {
					got = append(got, reading{in.Host, in.Protocol, in.Port, in.Weight, in.Sequence, in.Tags, strings.Fields(in.DubboTag)})
				}
			}
			if diff := cmp.Diff(node.Expect, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}

// plain is an instance with nothing but an address, after the changes given.
func plain(protocol string, changes ...func(*registry.Instance)) registry.Instance {
	in := registry.Instance{Host: "10.0.0.1", Port: 80, Protocol: protocol, Weight: registry.DefaultWeight}
	for _, change := range changes {
		change(&in)
	}
	return in
}

func withHost(host string) func(*registry.Instance) {
	return func(in *registry.Instance) { in.Host = host }
}
func withWeight(n int) func(*registry.Instance) { return func(in *registry.Instance) { in.Weight = n } }
func switchedOff(in *registry.Instance)         { in.Disabled = true }

func TestParseProvider(t *testing.T) {
	const base = "dubbo://10.0.0.1:80/a.B?"
	for url, want := range map[string]registry.Instance{
		"dubbo://10.0.0.1:80":                       plain(registry.Dubbo),
		"DUBBO://admin:p@ss@10.0.0.1:80/a.B":        plain(registry.Dubbo),
		"dubbo://[::ffff:10.0.0.1]:80/a.B":          plain(registry.Dubbo),
		"dubbo://[FD00::1]:80/a.B":                  plain(registry.Dubbo, withHost("fd00::1")),
		"dubbo://fe80:0:0:0:0:0:0:1%2:80/a.B":       plain(registry.Dubbo, withHost("fe80::1")),
		"dubbo://Orders_1.acme.internal:80/a.B":     plain(registry.Dubbo, withHost("orders_1.acme.internal")),
		base + "note=50%;x&&flag&next=http://a?b=c": plain(registry.Dubbo),
		base + "weight=":                            plain(registry.Dubbo),
		base + "weight=-5":                          plain(registry.Dubbo, withWeight(0)),
		base + "weight=7&default.weight=9":          plain(registry.Dubbo, withWeight(7)),
		base + "disabled=TRUE":                      plain(registry.Dubbo, switchedOff),
		base + "disabled=false&enabled=false":       plain(registry.Dubbo),
		base + "timestamp=1767225600000000000":      plain(registry.Dubbo),
		base + "default.group=eu&default.version=1": plain(registry.Dubbo, func(in *registry.Instance) { in.Group, in.Version = "eu", "1" }),
	} {
		got, err := ParseProvider(registry.JavaEscape(url))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Meta")); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got)\n%s", url, err, diff)
		}
	}
}

func TestParseProviderNamesTheFaultAndNotTheNode(t *testing.T) {
	for node, want := range map[string]string{
		"s3cret%zz":                   "escape",
		registry.JavaEscape("s3cret"): "not a URL",
		registry.JavaEscape("a?token=s3cret://10.0.0.1:80"):               "not a URL",
		registry.JavaEscape("dubbo://u:s3cret/a"):                         "port",
		registry.JavaEscape("dubbo://10.0.0.1:65536/a?token=s3cret"):      "port",
		registry.JavaEscape("dubbo://10.0.0.1/a?token=s3cret"):            "no port",
		registry.JavaEscape("dubbo://0.0.0.0:80/a?token=s3cret"):          "unspecified",
		registry.JavaEscape("dubbo://<s3cret>:80/a"):                      "host",
		registry.JavaEscape("dubbo://10.0.0.1:80/a?weight=s3cret"):        "weight",
		registry.JavaEscape("dubbo://10.0.0.1:80/a?weight=1000000000042"): "weight",
		registry.JavaEscape("empty://10.0.0.1:80/a?token=s3cret"):         "not a provider",
	} {
		if _, err := ParseProvider(node); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want an error about %q", node, err, want)
		}
	}
}

func TestParseCuratorNode(t *testing.T) {
	spring := func(metadata string) string {
		return `,"payload":{"@class":"org.springframework.cloud.zookeeper.discovery.ZookeeperInstance","metadata":` + metadata + `}`
	}
	dubbo := func(metadata string) string {
		return `,"payload":{"@class":"org.apache.dubbo.registry.zookeeper.ZookeeperInstance","metadata":` + metadata + `}`
	}
	for fields, want := range map[string][]registry.Instance{
		`,"payload":[1,2]`:                            {plain(registry.HTTP)},
		`,"sslPort":-1`:                               {plain(registry.HTTP)},
		`,"sslPort":0`:                                {plain(registry.HTTP)},
		`,"port":-1,"sslPort":80`:                     {plain(registry.HTTPS)},
		`,"port":-1,"sslPort":-1`:                     nil,
		`,"sslPort":65616`:                            nil,
		`,"id":"x?weight=3&protocol=tcp"`:             {plain(registry.HTTP)},
		`,"port":null,"sslPort":80`:                   {plain(registry.HTTPS)},
		`,"address":"fd00:0:0:0:0:0:0:1"`:             {plain(registry.HTTP, withHost("fd00::1"))},
		`,"enabled":true,"added":"in later years"`:    {plain(registry.HTTP)},
		spring(`null`):                                {plain(registry.HTTP)},
		spring(`{"instance_status":"up"}`):            {plain(registry.HTTP)},
		spring(`{"instance_status":" "}`):             {plain(registry.HTTP)},
		spring(`{"weight":"3"}`):                      {plain(registry.HTTP, withWeight(3))},
		spring(`{"weight":"heavy"}`):                  {plain(registry.HTTP)},
		spring(`{"n":1,"instance_status":"DOWN"}`):    {plain(registry.HTTP, switchedOff)},
		dubbo(`{}`):                                   {plain(registry.Dubbo)},
		dubbo(`{"dubbo.endpoints":"[{"}`):             nil,
		dubbo(`{"dubbo.endpoints":"[{\"port\":1}]"}`): nil,
		`,"port":"80"`:                                nil,
		`,"port":70000`:                               nil,
		`,"port":null`:                                nil,
		`,"address":""`:                               nil,
		`,"address":"::"`:                             nil,
		`,`:                                           nil,
	} {
		got, err := ParseCuratorNode([]byte(`{"address":"10.0.0.1","port":80` + fields + `}`))
		if diff := cmp.Diff(want, got); (err != nil) != (want == nil) || diff != "" {
			t.Errorf("%s: %v (-want +got)\n%s", fields, err, diff)
		}
	}
}

func TestCuratorNodeHasOnlyTheFieldsOfCurator2(t *testing.T) {
	s := registry.Service{Name: "orders", Protocol: registry.TCP, Weight: 50, Tags: []string{"canary"}}
	_, got := curatorNode(s, registry.AddressOf(netip.MustParseAddrPort("10.1.0.20:8080")), time.UnixMilli(1767225600000))
	const want = `{"name":"orders","id":"10.1.0.20:8080?zksidecar&protocol=tcp&tags=canary&warmup=0&weight=50","address":"10.1.0.20",` +
		`"port":8080,"sslPort":null,"payload":null,"registrationTimeUTC":1767225600000,"serviceType":"DYNAMIC","uriSpec":null}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestDirectoriesAreNamedAsJavaNamesThem(t *testing.T) {
	for service, child := range map[string]string{"com.acme.Orders$Iface": "com.acme.Orders%24Iface", "a*b~c d/é": "a*b%7Ec+d%2F%C3%A9"} {
		if got, want := (registry.Layout{Dubbo: "/dubbo"}).Providers(service), "/dubbo/"+child+"/providers"; got != want {
			t.Errorf("Providers(%q) = %q, want %q", service, got, want)
		}
		if got, ok := registry.DubboServiceName(child); got != service || !ok {
			t.Errorf("DubboServiceName(%q) = %q, %t", child, got, ok)
		}
	}
	for _, child := range []string{"config", "mapping", "metadata", "50%", "a$b"} {
		if got, ok := registry.DubboServiceName(child); ok {
			t.Errorf("DubboServiceName(%q) = %q, want no service", child, got)
		}
	}
}

// registration is a service that Validate accepts, at some place and time.
type registration struct {
	registry.Service
	addr    registry.Address
	started time.Time
}

func anyRegistration(format registry.Format) *rapid.Generator[registration] {
	// Most draws are awkward but legal. The rest are anything, for Validate to judge.
	awkward := rapid.StringMatching(`[a-zA-Z0-9é世~=?@$!'"<>\\._-]{1,8}`)
	text := rapid.OneOf(awkward, awkward, awkward, awkward, rapid.String())
	key := rapid.OneOf(rapid.SampledFrom([]string{"group", "version", "zone", "token"}), rapid.StringMatching(`[a-z]{1,6}(\.[a-z]{1,4})?`))
	param := rapid.Custom(func(t *rapid.T) registry.Param {
		return registry.Param{Key: key.Draw(t, "key"), Value: text.Draw(t, "value")}
	})
	ip := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		addr, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "bytes"))
		return addr.Unmap()
	}).Filter(func(addr netip.Addr) bool { return !addr.IsUnspecified() })

	return rapid.Custom(func(t *rapid.T) registration {
		r := registration{
			registry.Service{
				Name:     rapid.StringMatching(`[a-zA-Zé0-9_$-]{1,8}(\.[a-z]{1,5}){0,2}`).Draw(t, "name"),
				Protocol: rapid.SampledFrom(protocols).Draw(t, "protocol"),
				Weight:   rapid.IntRange(0, MaxOwnWeight).Draw(t, "weight"),
				Warmup:   time.Duration(rapid.Int32Min(0).Draw(t, "warmup")) * time.Millisecond,
				Tags:     rapid.SliceOfN(text, 0, 2).Draw(t, "tags"),
				Meta:     rapid.SliceOfN(param, 0, 3).Draw(t, "meta"),
				Formats:  []registry.Format{format},
			},
			registry.AddressOf(netip.AddrPortFrom(ip.Draw(t, "ip"), rapid.Uint16Min(1).Draw(t, "port"))),
			time.UnixMilli(rapid.Int64Range(1, 1<<42).Draw(t, "started")),
		}
		if Validate(r.Service) != nil {
			t.Skip("refused")
		}
		return r
	})
}

// instance is what both formats record of a registration.
func (r registration) instance() registry.Instance {
	in := registry.Instance{
		Host: r.addr.Addr().String(), Port: r.addr.Port(), Protocol: r.Protocol,
		Weight: r.Weight, Tags: r.Tags, Started: r.started, Warmup: r.Warmup, Meta: registry.Meta{},
	}
	for _, m := range r.Meta {
		if isPublic(m) {
			in.Meta[m.Key] = m.Value
		}
		switch m.Key {
		case "zone":
			in.Zone = m.Value
		case "group":
			in.Group = m.Value
		case "version":
			in.Version = m.Value
		}
	}
	return in
}

func checkNodeName(t *rapid.T, name string) {
	if err := session.ValidatePath("/" + name); err != nil || path.Base(name) != name {
		t.Fatalf("%q is not one node's name: %v", name, err)
	}
}

func TestProviderNodeRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := anyRegistration(registry.FormatDubbo).Draw(t, "registration")
		want := r.instance()
		want.Application = r.Name
		want.Sequenced, want.Sequence = true, rapid.Int64Range(0, math.MaxInt32).Draw(t, "sequence")

		want.DubboExport = dubboExport(r.Protocol, r.Name, r.Name, serviceParams(r.Service))
		name := fmt.Sprintf("%s%010d", providerPrefix(r.Service, r.addr, r.started), want.Sequence)
		checkNodeName(t, name)
		got, err := ParseProvider(name)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("%s: %v (-want +got)\n%s", name, err, diff)
		}
		u, _ := parseDubboURL(name)
		for _, m := range r.Meta {
			if u.params[m.Key] != m.Value {
				t.Fatalf("%s came back as %q", m, u.params[m.Key])
			}
		}
	})
}

func TestCuratorNodeRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := anyRegistration(registry.FormatCurator).Draw(t, "registration")
		prefix, data := curatorNode(r.Service, r.addr, r.started)
		checkNodeName(t, prefix)
		if other, _ := curatorNode(registry.Service{}, r.addr, time.Time{}); other != prefix {
			t.Fatalf("the prefix depends on more than the address: %q and %q", prefix, other)
		}
		got, err := ParseCuratorNode(data)
		if diff := cmp.Diff([]registry.Instance{r.instance()}, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("%s: %v (-want +got)\n%s", data, err, diff)
		}
	})
}

func TestProviderNodeIsSpelledAsDocumented(t *testing.T) {
	s := registry.Service{Name: "orders", Protocol: registry.HTTP, Weight: 100, Tags: []string{"canary"}}
	got := providerPrefix(s, registry.AddressOf(netip.MustParseAddrPort("10.1.0.20:8080")), time.UnixMilli(1767225600000)) + "0000000042"
	if !slices.ContainsFunc(sampleNodes(t), func(n sampleNode) bool { return n.Case == "ours" && n.Name == got }) {
		t.Errorf("got %s, which is not the sample named \"ours\"", got)
	}
}

// checkUsable holds what the rest of the sidecar assumes of any instance.
func checkUsable(t *testing.T, in registry.Instance) {
	t.Helper()
	if host, err := parseHost(in.Host); err != nil || host != in.Host || in.Port == 0 || !schemePattern.MatchString(in.Protocol) {
		t.Errorf("unusable address in %+v", in)
	}
	if weight := in.WeightAt(time.Now()); weight < 0 || weight > in.Weight || in.Weight > registry.MaxWeight {
		t.Errorf("weight %d from %+v", weight, in)
	}
	if _, err := json.Marshal(in); err != nil {
		t.Errorf("%+v cannot be saved: %v", in, err)
	}
}

func FuzzParseProvider(f *testing.F) {
	for _, node := range sampleNodes(f) {
		f.Add(node.Name)
	}
	f.Fuzz(func(t *testing.T, node string) {
		if in, err := ParseProvider(node); err == nil {
			checkUsable(t, in)
		}
		const token = "n0t-f0r-5how"
		in, err := ParseProvider(node + registry.JavaEscape("?&token="+token))
		if shown := fmt.Sprint(in, err); strings.Contains(shown, token) && !strings.Contains(node, token) {
			t.Errorf("the token shows in %s", shown)
		}
	})
}

func FuzzParseCuratorNode(f *testing.F) {
	for _, node := range sampleNodes(f) {
		f.Add([]byte(node.Data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		instances, err := ParseCuratorNode(data)
		if (err == nil) == (len(instances) == 0) {
			t.Errorf("got %d instances and error %v", len(instances), err)
		}
		for _, in := range instances {
			checkUsable(t, in)
		}
	})
}
