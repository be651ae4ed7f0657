package dnsserver

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// sampleCatalog is a registry with a case of everything that a name can ask.
func sampleCatalog() *catalog.Catalog {
	node := func(sequence int64, protocol string, tags ...string) func(*registry.Instance) {
		return func(in *registry.Instance) {
			in.Sequenced, in.Sequence, in.Protocol, in.Tags = true, sequence, protocol, tags
		}
	}
	return catalogOf(services{
		"orders": {
			at("198.19.0.1:8080", node(7, "http")),
			at("198.19.0.2:8080", node(3, "http", "canary"), weight(200)),
			at("198.19.0.3:9090", node(9, "grpc", "canary", "eu")),
			at("198.19.0.4:8080", node(8, "http"), weight(0)),
			at("198.19.0.5:8080", node(1, "http"), func(in *registry.Instance) { in.DubboTag = "gray" }),
		},
		"com.Example.PayService": {
			at("198.19.1.1:20880", func(in *registry.Instance) { in.Protocol, in.Group, in.Version = "dubbo", "Blue", "1.0.0" }),
			at("198.19.1.2:20880", func(in *registry.Instance) { in.Protocol, in.Version = "dubbo", "2.0.0" }),
		},
		"eu.orders":   {at("198.19.2.1:80")},
		"http.orders": {at("198.19.2.2:80")},
		"my service":  {at("198.19.2.3:80")},
		"_odd._tcp":   {at("198.19.2.4:80")},
		"ports":       {at("198.19.3.1:81"), at("198.19.3.1:82")},
		"dual":        {at("198.19.4.1:80"), at("[2001:db8::1]:80")},
		"six":         {at("[2001:db8::6]:80")},
		"resting":     {at("198.19.5.1:80", weight(0))},
		"moving":      {at("198.19.5.2:80", weight(0)), at("[2001:db8::2]:80")},
		"db":          {at("198.19.6.1:3306", node(1, "tcp"))},
		"mixed":       {at("198.19.6.2:20880", node(1, "dubbo")), at("198.19.6.2:50051", node(2, "tri"))},
		"empty":       nil,
	})
}

// exchangeCase is a question and its answer. The records are in any order, parted
// by commas. NXDOMAIN and NODATA stand for those replies, with their SOA.
type exchangeCase struct{ name, qtype, want string }

func (f fixture) check(cases []exchangeCase) {
	f.t.Helper()
	for _, c := range cases {
		response := f.ask(c.name, dns.StringToType[c.qtype])
		if got := summarize(response); got != c.want {
			f.t.Errorf("%s %s\n got: %s\nwant: %s", c.name, c.qtype, got, c.want)
		}
		for _, record := range response.Answer {
			if got := record.Header().Name; got != dns.Fqdn(c.name) {
				f.t.Errorf("%s %s: a record is owned by %s", c.name, c.qtype, got)
			}
		}
	}
}

func summarize(m *dns.Msg) string {
	hasSOA := len(m.Ns) == 1 && m.Ns[0].Header().Rrtype == dns.TypeSOA
	switch {
	case m.Rcode != dns.RcodeSuccess && m.Rcode != dns.RcodeNameError:
		return dns.RcodeToString[m.Rcode]
	case !m.Authoritative || m.Truncated || hasSOA != (len(m.Answer) == 0):
		return "malformed: " + m.String()
	case m.Rcode == dns.RcodeNameError:
		return "NXDOMAIN"
	case hasSOA:
		return "NODATA"
	default:
		return strings.Join(sorted(data(m.Answer)), ", ")
	}
}

const (
	srv1 = "1 25600 8080 c6130001.addr.zk.local."
	srv2 = "1 51200 8080 c6130002.addr.zk.local."
	srv3 = "1 25600 9090 c6130003.addr.zk.local."
	srv4 = "1 0 8080 c6130004.addr.zk.local."

	everyOrder = srv4 + ", " + srv1 + ", " + srv3 + ", " + srv2
)

var shopCases = []exchangeCase{
	// Plain names: neither weight 0 nor a Dubbo tag is offered.
	{"orders.zk.local", "A", "198.19.0.1, 198.19.0.2, 198.19.0.3"},
	{"orders.zk.internal", "A", "198.19.0.1, 198.19.0.2, 198.19.0.3"},
	{"oRdErS.Zk.LoCaL", "A", "198.19.0.1, 198.19.0.2, 198.19.0.3"},
	{"resting.zk.local", "A", "198.19.5.1"},
	{"moving.zk.local", "A", "NODATA"},
	{"ports.zk.local", "A", "198.19.3.1"},
	{"dual.zk.local", "A", "198.19.4.1"},
	{"dual.zk.local", "AAAA", "2001:db8::1"},
	{"dual.zk.local", "ANY", "198.19.4.1"},
	{"six.zk.local", "ANY", "2001:db8::6"},
	{"com.example.payservice.zk.local", "A", "198.19.1.1, 198.19.1.2"},
	{"my-service.zk.local", "A", "198.19.2.3"},

	// Selectors.
	{"all.orders.zk.local", "A", "198.19.0.1, 198.19.0.2, 198.19.0.3, 198.19.0.4"},
	{"leader.orders.zk.local", "A", "198.19.0.2"},
	{"canary.orders.zk.local", "A", "198.19.0.2, 198.19.0.3"},
	{"grpc.orders.zk.local", "A", "198.19.0.3"},
	{"gray.orders.zk.local", "A", "198.19.0.5"},
	{"eu.canary.orders.zk.local", "A", "198.19.0.3"},
	{"leader.grpc.canary.orders.zk.local", "A", "198.19.0.3"},
	{"blue.com.example.payservice.zk.local", "A", "198.19.1.1"},
	{"v2-0-0.com.example.payservice.zk.local", "A", "198.19.1.2"},
	{"eu.orders.zk.local", "A", "198.19.2.1"}, // a service has the whole name
	{"nightly.orders.zk.local", "A", "NXDOMAIN"},
	{"gray.canary.orders.zk.local", "A", "NXDOMAIN"},

	// SRV, in each form.
	{"orders.zk.local", "SRV", everyOrder},
	{"_orders._tcp.zk.local", "SRV", everyOrder},
	{"_orders._tcp.zk.local", "ANY", everyOrder},
	{"_http._tcp.orders.zk.local", "SRV", srv4 + ", " + srv1 + ", " + srv2},
	{"_grpc._tcp.orders.zk.local", "SRV", srv3},
	{"_http._tcp.canary.orders.zk.local", "SRV", srv2},
	{"canary._http._tcp.orders.zk.local", "SRV", srv2},
	{"leader._orders._tcp.zk.local", "SRV", srv2},
	{"_leader.orders._tcp.zk.local", "SRV", srv2},
	{"_orders._canary.zk.local", "SRV", srv3 + ", " + srv2},
	{"_orders._grpc.zk.local", "SRV", srv3},
	{"_orders._http.zk.local", "SRV", srv4 + ", " + srv1 + ", " + srv2},
	{"leader._orders._canary.zk.local", "SRV", srv2},
	{"_grpc._orders._tcp.zk.local", "SRV", srv3},
	{"_canary._http._tcp.orders.zk.local", "SRV", srv2},
	{"_com.example.payservice._blue.zk.local", "SRV", "1 25600 20880 c6130101.addr.zk.local."},
	{"_orders._nightly.zk.local", "SRV", "NXDOMAIN"},
	{"_nothing._canary.zk.local", "SRV", "NXDOMAIN"},
	{"_grpclb._tcp.orders.zk.local", "SRV", "NXDOMAIN"},
	{"_nothing._tcp.zk.local", "SRV", "NXDOMAIN"},
	{"_http._tcp.nothing.zk.local", "SRV", "NXDOMAIN"},
	{"_orders._udp.zk.local", "SRV", "NXDOMAIN"},
	{"_odd._tcp.zk.local", "A", "198.19.2.4"},
	{"ports.zk.local", "SRV", "1 25600 81 c6130301.addr.zk.local., 1 25600 82 c6130301.addr.zk.local."},
	{"six.zk.internal", "SRV", "1 25600 80 20010db8000000000000000000000006.addr.zk.internal."},
	{"_blue.com.example.payservice._tcp.zk.local", "SRV", "1 25600 20880 c6130101.addr.zk.local."},

	// The targets of SRV records.
	{"c6130001.addr.zk.local", "A", "198.19.0.1"},
	{"C6130001.ADDR.zk.local", "A", "198.19.0.1"},
	{"c6130001.addr.zk.local", "AAAA", "NODATA"},
	{"20010db8000000000000000000000006.addr.zk.local", "AAAA", "2001:db8::6"},
	{"c61300.addr.zk.local", "A", "NXDOMAIN"},
	{"c613000g.addr.zk.local", "A", "NXDOMAIN"},

	// A name that exists is never NXDOMAIN: musl would fail the lookup of the
	// other family too, and a cache would deny every name below it.
	{"orders.zk.local", "AAAA", "NODATA"},
	{"six.zk.local", "A", "NODATA"},
	{"orders.zk.local", "TXT", "NODATA"},
	{"orders.zk.local", "SOA", "NODATA"},
	{"empty.zk.local", "A", "NODATA"},
	{"all.empty.zk.local", "A", "NODATA"},
	{"empty.zk.local", "SRV", "NODATA"},
	{"_empty._tcp.zk.local", "SRV", "NODATA"},
	{"_http._tcp.empty.zk.local", "SRV", "NODATA"},
	{"_orders._tcp.zk.local", "A", "NODATA"},

	// Parents, which caching resolvers ask for first.
	{"zk.local", "A", "NODATA"},
	{"payservice.zk.local", "A", "NODATA"},
	{"example.payservice.zk.local", "NS", "NODATA"},
	{"addr.zk.local", "A", "NODATA"},
	{"_tcp.zk.local", "A", "NODATA"},
	{"_tcp.orders.zk.local", "SRV", "NODATA"},
	{"_canary.zk.local", "A", "NODATA"},
	{"_orders._canary.zk.local", "A", "NODATA"},
	{"payservice._blue.zk.local", "SRV", "NODATA"},
	{"_empty._blue.zk.local", "SRV", "NODATA"},
	{"payservice._tcp.zk.local", "SRV", "NODATA"},

	// The apex.
	{"zk.local", "SOA", "ns.addr.zk.local. hostmaster.zk.local. 1 3600 600 86400 0"},
	{"zk.internal", "NS", "ns.addr.zk.internal."},
	{"ns.addr.zk.local", "A", "127.0.0.1"},

	// Unknown names. musl goes on down its search list only after NXDOMAIN.
	{"nothing.zk.local", "A", "NXDOMAIN"},
	{"example.com.zk.local", "A", "NXDOMAIN"},
	{"example.com.zk.local", "AAAA", "NXDOMAIN"},
	{"orders.zk.local.zk.local", "A", "NXDOMAIN"},
	{`my\ service.zk.local`, "A", "NXDOMAIN"},
	{`eu\.orders.zk.local`, "A", "NXDOMAIN"},
	{"*.zk.local", "A", "NXDOMAIN"},

	// Outside the domains, with forwarding off.
	{"example.com", "A", "REFUSED"},
	{"local", "SOA", "REFUSED"}, // an answer would turn the host's mDNS off
	{".", "NS", "REFUSED"},
	{"orderszk.local", "A", "REFUSED"},
	{`orders\.zk.local`, "A", "REFUSED"},
	{"zk.local", "AXFR", "REFUSED"},
}

func TestNames(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) { p.start(t, Options{}, sampleCatalog()).check(shopCases) })
}

func TestNestedDomains(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		p.start(t, Options{Domains: []string{"internal", "zk.internal"}}, sampleCatalog()).check([]exchangeCase{
			{"dual.internal", "A", "198.19.4.1"},
			{"dual.zk.internal", "A", "198.19.4.1"},
		})
	})
}

func TestRecordsCarryTheTTL(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		f := p.start(t, Options{TTL: 7 * time.Second}, sampleCatalog())
		for _, c := range shopCases {
			m := f.ask(c.name, dns.StringToType[c.qtype])
			for _, record := range append(append(m.Answer, m.Ns...), m.Extra...) {
				soa, isSOA := record.(*dns.SOA)
				if record.Header().Ttl != 7 || isSOA && soa.Minttl != 7 {
					t.Errorf("%s %s: %v", c.name, c.qtype, record)
				}
			}
		}
	})
}

func TestNegativeAnswersNameTheirZone(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		response := p.start(t, Options{}, sampleCatalog()).ask("no.such.thing.ZK.internal", dns.TypeA)
		if got := response.Ns[0].Header().Name; got != "ZK.internal." {
			t.Errorf("the SOA is owned by %s", got)
		}
	})
}

func TestGlue(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		f := p.start(t, Options{}, sampleCatalog())
		for _, c := range []exchangeCase{
			{"ports.zk.local", "SRV", "c6130301.addr.zk.local. 198.19.3.1"},
			{"dual.zk.local", "SRV", "20010db8000000000000000000000001.addr.zk.local. 2001:db8::1, c6130401.addr.zk.local. 198.19.4.1"},
			{"zk.local", "NS", "ns.addr.zk.local. 127.0.0.1"},
		} {
			var glue []string
			for _, record := range f.ask(c.name, dns.StringToType[c.qtype]).Extra {
				glue = append(glue, record.Header().Name+" "+dns.Field(record, 1))
			}
			if diff := cmp.Diff(c.want, strings.Join(sorted(glue), ", ")); diff != "" {
				t.Errorf("%s: %s", c.name, diff)
			}
		}
	})
}

func TestToProxy(t *testing.T) {
	proxy := netip.MustParseAddr("127.0.0.54")
	onPaths(t, allPaths, func(t *testing.T, p path) {
		named := Options{ToProxy: []string{"orders", "empty", "com.Future.Service"}, ProxyAddr: proxy}
		p.start(t, named, sampleCatalog()).check([]exchangeCase{
			{"orders.zk.local", "A", "127.0.0.54"},
			{"ORDERS.zk.internal", "A", "127.0.0.54"},
			{"orders.zk.local", "AAAA", "NODATA"},
			{"orders.zk.local", "SRV", everyOrder},
			{"leader.orders.zk.local", "A", "198.19.0.2"},
			{"dual.zk.local", "A", "198.19.4.1"},
			{"empty.zk.local", "A", "127.0.0.54"},
			{"com.future.service.zk.local", "A", "127.0.0.54"},
			{"com.future.service.zk.local", "SRV", "NODATA"},
			{"future.service.zk.local", "A", "NODATA"},
		})
		p.start(t, named, catalog.New()).check([]exchangeCase{
			{"orders.zk.local", "A", "127.0.0.54"}, // before ZooKeeper has said anything
		})
		p.start(t, Options{ToProxy: []string{"*"}, ProxyAddr: proxy}, sampleCatalog()).check([]exchangeCase{
			{"dual.zk.local", "A", "127.0.0.54"},
			{"dual.zk.local", "AAAA", "NODATA"},                                // or the caller would go round the balancer
			{"com.example.payservice.zk.local", "A", "198.19.1.1, 198.19.1.2"}, // dubbo://
			{"db.zk.local", "A", "198.19.6.1"},
			{"mixed.zk.local", "A", "127.0.0.54"},
			{"empty.zk.local", "A", "NODATA"}, // its protocol is unknown
			{"all.dual.zk.local", "A", "198.19.4.1"},
			{"example.com.zk.local", "A", "NXDOMAIN"},
		})
		emptied := sampleCatalog()
		for _, name := range []string{"dual", "dual", "db"} {
			emptied.Publish(name, catalog.Listing{})
		}
		p.start(t, Options{ToProxy: []string{"*"}, ProxyAddr: proxy}, emptied).check([]exchangeCase{
			{"dual.zk.local", "A", "127.0.0.54"}, // a client would keep a failure after the instances are back
			{"db.zk.local", "A", "NODATA"},
		})
		p.start(t, Options{ToProxy: []string{"*"}, ProxyAddr: netip.IPv6Unspecified()}, sampleCatalog()).check([]exchangeCase{
			{"orders.zk.local", "A", "127.0.0.1"},
		})
	})
}

func TestWildcardProxyIsGivenAsTheAddressAsked(t *testing.T) {
	asked := netip.MustParseAddr("10.1.0.7")
	if got := newProxiedNames(nil, netip.IPv4Unspecified()).addrFor(caller{asked: asked}); got != asked {
		t.Errorf("got %s, want %s", got, asked)
	}
}
