package dnsserver

import (
	"bytes"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

func addSeeds(f *testing.F) {
	for i, c := range shopCases {
		request := question(c.name, dns.StringToType[c.qtype])
		request.Id = uint16(i)
		if i%3 > 0 {
			request.SetEdns0(1232, i%2 == 0)
		}
		if i%3 == 2 {
			request.IsEdns0().Option = []dns.EDNS0{
				&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"},
				&dns.EDNS0_PADDING{Padding: make([]byte, i%5)},
			}
		}
		f.Add(pack(f, request))
	}
	const header = "\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
	const tail = "\x02zk\x05local\x00\x00\x01\x00\x01"
	long := strings.Repeat("\x3f"+strings.Repeat("a", 63), 3)
	f.Add([]byte(header + long + "\x34" + strings.Repeat("b", 52) + tail)) // the longest name
	f.Add([]byte(header + long + "\x35" + strings.Repeat("b", 53) + tail)) // and one byte more
	f.Add([]byte(header + "\x40" + strings.Repeat("a", 64) + tail))
	f.Add([]byte(header + "\x06orders\xc0\x19\x00\x01\x00\x01" + tail)) // a pointer forward
	f.Add([]byte(header + "\xc0\x0c\x00\x01\x00\x01"))                  // a pointer to itself
	f.Add([]byte(header + "\x01\\" + tail))
}

// FuzzScan compares the fast path with the library's reading of the same bytes.
func FuzzScan(f *testing.F) {
	addSeeds(f)
	var s scanner // shared, so that anything left from an earlier packet shows
	f.Fuzz(func(t *testing.T, packet []byte) {
		scanned := s.scan(packet)
		if scanned == nil {
			return
		}
		unpacked, rcode := unpackQuery(packet)
		if rcode != dns.RcodeSuccess || !reflect.DeepEqual(scanned.clone(), unpacked) {
			t.Fatalf("scanned  %+v\nunpacked %+v (%s)", scanned, unpacked, dns.RcodeToString[rcode])
		}
	})
}

// FuzzReply compares the replies, which we write ourselves, with the library's reading.
func FuzzReply(f *testing.F) {
	addSeeds(f)
	services := sampleCatalog()
	services.Publish("large", catalog.Listing{Endpoints: manyInstances(80)})
	f.Add(pack(f, question("all.large.zk.local", dns.TypeA)))
	f.Add(pack(f, question("large.zk.local", dns.TypeSRV).SetEdns0(4000, false)))
	s := newServer(Options{ToProxy: []string{"ports", "a.b"}, ProxyAddr: netip.IPv4Unspecified()}, services)
	var scanner scanner
	f.Fuzz(func(t *testing.T, packet []byte) {
		general, _ := s.handlePacket(nil, packet, local)
		if (general != nil) != isRequest(packet) {
			t.Fatalf("the reply is %x", general)
		}
		if general == nil {
			return
		}
		want := checkReply(t, packet, general)
		if q := scanner.scan(packet); q != nil {
			fast, _ := s.handle(bytes.Repeat([]byte{0xff}, 100), q, local)
			// The records themselves are drawn at random.
			if got := checkReply(t, packet, fast); got.MsgHdr != want.MsgHdr || len(got.Answer) != len(want.Answer) {
				t.Fatalf("fast path:\n%v\ngeneral path:\n%v", got, want)
			}
		}
	})
}

func checkReply(t *testing.T, packet, wire []byte) *dns.Msg {
	response := unpack(t, wire)
	for i, count := range []int{len(response.Question), len(response.Answer), len(response.Ns), len(response.Extra)} {
		if int(be.Uint16(wire[4+2*i:])) != count { // the library accepts this
			t.Fatalf("count %d is wrong in %x", i, wire)
		}
	}
	if response.Id != be.Uint16(packet) || !response.Response {
		t.Fatalf("not a response to this query: %v", response)
	}
	if response.Rcode == dns.RcodeFormatError || response.Rcode == dns.RcodeNotImplemented {
		return response
	}
	request, limit := unpack(t, packet), dns.MinMsgSize
	if opt := request.IsEdns0(); opt != nil {
		limit = max(limit, int(opt.UDPSize()))
	}
	if len(wire) > limit || response.Question[0] != request.Question[0] {
		t.Fatalf("%d bytes:\n%v\nfor:\n%v", len(wire), response, request)
	}
	for _, record := range response.Answer {
		if record.Header().Name != request.Question[0].Name {
			t.Fatalf("an answer to another question: %v", response)
		}
	}
	for _, record := range response.Ns {
		owner := strings.ToLower(record.Header().Name)
		if owner != "zk.local." && owner != "zk.internal." || !dns.IsSubDomain(owner, request.Question[0].Name) {
			t.Fatalf("the wrong zone: %v", response)
		}
	}
	return response
}
