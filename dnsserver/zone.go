package dnsserver

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// zone is one of the domains that the server answers for.
type zone struct {
	domain    string
	ttl       uint32
	addresses *addressRecords
	proxied   proxiedNames
	// Each zone packs its own SRV records, since their targets spell the domain.
	services catalog.Memo[serviceSet]
}

func newZone(domain string, ttl uint32, addresses *addressRecords, proxied proxiedNames) *zone {
	z := &zone{domain: domain, ttl: ttl, addresses: addresses, proxied: proxied}
	z.services.Build = func(s *catalog.Selection) serviceSet { return packServices(s, domain, ttl) }
	return z
}

// write adds the records of a node that the query asks for, if it has any. ANY
// gets one kind only, as RFC 8482 allows.
func (z *zone) write(r *reply, n node) {
	qtype := r.query.qtype
	switch {
	case n.apex:
		z.writeApex(r, n.addr)
	case n.instances != nil && (qtype == dns.TypeSRV || qtype == dns.TypeANY && n.srvOnly):
		z.services.For(n.instances).write(r)
	case n.addr.IsValid():
		if qtype == addressType(n.addr) || qtype == dns.TypeANY {
			r.buf = appendAddress(be.AppendUint16(r.buf, toQuestion), n.addr, z.ttl)
			r.answers++
		}
	case n.instances != nil && !n.srvOnly:
		sets := z.addresses.of(n.instances)
		if qtype == dns.TypeA || qtype == dns.TypeANY {
			sets.v4.write(r)
		}
		if qtype == dns.TypeAAAA || qtype == dns.TypeANY && r.answers == 0 {
			sets.v6.write(r)
		}
	}
}

func (z *zone) writeApex(r *reply, self netip.Addr) {
	switch r.query.qtype {
	case dns.TypeSOA, dns.TypeANY:
		z.writeSOA(r)
		r.answers++
	case dns.TypeNS:
		r.buf = appendFields(be.AppendUint16(r.buf, toQuestion), dns.TypeNS, z.ttl, len(nameServerLabels)+2)
		toTarget := pointerMark | uint16(len(r.buf))
		r.buf = be.AppendUint16(append(r.buf, nameServerLabels...), toQuestion)
		r.buf = appendAddress(be.AppendUint16(r.buf, toTarget), self, z.ttl)
		r.answers++
		r.additionals++
	}
}

var (
	nameServerLabels = appendLabels(nil, nameServer)
	mailboxLabels    = appendLabels(nil, "hostmaster")
)

// writeSOA appends the zone's SOA record, for the caller to count in its section.
// It always fits, because it only points to the domain, at the question's end.
func (z *zone) writeSOA(r *reply) {
	// The zone is never transferred, so only the last of these has an effect.
	numbers := [...]uint32{1, 3600, 600, 86400, z.ttl} // serial, refresh, retry, expiry, negative TTL
	nameEnd := headerLen + len(r.query.question) - 4
	toDomain := pointerMark | uint16(nameEnd-len(z.domain)-2)
	size := len(nameServerLabels) + 2 + len(mailboxLabels) + 2 + 4*len(numbers)

	r.buf = appendFields(be.AppendUint16(r.buf, toDomain), dns.TypeSOA, z.ttl, size)
	r.buf = be.AppendUint16(append(r.buf, nameServerLabels...), toDomain)
	r.buf = be.AppendUint16(append(r.buf, mailboxLabels...), toDomain)
	for _, n := range numbers {
		r.buf = be.AppendUint32(r.buf, n)
	}
}

// appendLabels appends the labels of a host name in wire form, without the root.
func appendLabels(buf []byte, name string) []byte {
	for label := range strings.SplitSeq(name, ".") {
		buf = append(append(buf, byte(len(label))), label...)
	}
	return buf
}
