package dnsserver

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// The layout of a message's header (RFC 1035, section 4.1.1).
const (
	headerLen = 12

	flagResponse           = 1 << 15
	maskOpcode             = 0xf << 11
	flagAuthoritative      = 1 << 10
	flagTruncated          = 1 << 9
	flagRecursionDesired   = 1 << 8
	flagRecursionAvailable = 1 << 7
	flagCheckingDisabled   = 1 << 4
	maskRcode              = 0xf
)

const (
	maxNameLen = 255
	// maxDatagram is the most that UDP carries over IPv4.
	maxDatagram = 65507
	// unfragmented is the size of datagram that crosses any usual network whole.
	unfragmented = 1232
)

var be = binary.BigEndian

// query is what the server needs to know of a request. It may point into buffers
// that the next request overwrites, so whoever keeps it takes a clone.
type query struct {
	packet    []byte // the whole request
	id, flags uint16
	question  []byte // in wire form, with the caller's letter case and no compression
	// name is in lower case, without the trailing dot. Every dot parts two labels.
	name string
	// invalidChars says that name holds a character that no host name does.
	invalidChars  bool
	qtype, qclass uint16
	edns          edns
	// subnet is the client for whom the caller asks (RFC 7871), if it names one.
	subnet string
	// spare is room in which to rewrite name without an allocation. It may be nil.
	spare []byte
}

// edns is a request's OPT record (RFC 6891).
type edns struct {
	present  bool
	version  uint8
	dnssecOK bool
	size     uint16
}

func (q *query) clone() *query {
	c := *q
	c.packet, c.question = bytes.Clone(q.packet), bytes.Clone(q.question)
	c.name, c.spare = strings.Clone(q.name), nil
	return &c
}

// isRequest reports whether a packet needs a reply. Replying to a reply
// could make two servers answer each other for ever.
func isRequest(packet []byte) bool {
	return len(packet) >= headerLen && be.Uint16(packet[2:])&flagResponse == 0
}

// escapeDots respells a dot inside a label so that it does not look like the end
// of one.
var escapeDots = strings.NewReplacer(`\\`, `\092`, `\.`, `\046`)

// unpackQuery reads a request with the library. If the code is not NOERROR, the
// query holds only enough to reply with that code.
func unpackQuery(packet []byte) (q *query, rcode int) {
	q = &query{packet: packet, id: be.Uint16(packet), flags: be.Uint16(packet[2:])}
	if q.flags&maskOpcode != 0 {
		return q, dns.RcodeNotImplemented
	}
	var msg dns.Msg
	// The library lets a question end early, and leaves its class at zero.
	if err := msg.Unpack(packet); err != nil || len(msg.Question) != 1 || msg.Question[0].Qclass == 0 {
		return q, dns.RcodeFormatError
	}
	asked := msg.Question[0]
	wire := make([]byte, maxNameLen+4)
	n, err := dns.PackDomainName(asked.Name, wire, 0, nil, false)
	if err != nil {
		return q, dns.RcodeFormatError
	}
	q.question = be.AppendUint16(be.AppendUint16(wire[:n], asked.Qtype), asked.Qclass)
	q.name = strings.TrimSuffix(strings.ToLower(escapeDots.Replace(asked.Name)), ".")
	q.invalidChars = catalog.Fold(q.name) != q.name
	q.qtype, q.qclass = asked.Qtype, asked.Qclass

	for _, record := range msg.Extra {
		opt, ok := record.(*dns.OPT)
		if !ok {
			continue
		}
		if q.edns.present {
			return q, dns.RcodeFormatError
		}
		q.edns = edns{present: true, version: opt.Version(), dnssecOK: opt.Do(), size: opt.UDPSize()}
		if i := slices.IndexFunc(opt.Option, isSubnet); i >= 0 {
			q.subnet = opt.Option[i].String()
		}
	}
	return q, dns.RcodeSuccess
}

func isSubnet(option dns.EDNS0) bool { return option.Option() == dns.EDNS0SUBNET }

// caller says where a query came from, and how.
type caller struct {
	addr netip.AddrPort
	// asked is the address of ours that the query was sent to.
	asked netip.Addr
	tcp   bool
}

// sharedSpace (RFC 6598) is as private as 10.0.0.0/8, and common for pods.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// isPrivate reports whether the caller is on this host or on a private network.
func (c caller) isPrivate() bool {
	a := c.addr.Addr()
	return a.IsLoopback() || a.IsPrivate() || a.IsLinkLocalUnicast() || sharedSpace.Contains(a) || a == c.asked
}

// sizeLimit is the size of the largest reply to q that the caller may be sent.
func (c caller) sizeLimit(q *query) int {
	offered := max(dns.MinMsgSize, int(q.edns.size))
	switch {
	case c.tcp:
		return dns.MaxMsgSize
	case offered > unfragmented && !c.isPrivate():
		return unfragmented // the source may be forged, to aim large replies at a third party
	default:
		return min(offered, maxDatagram) // HAProxy needs its whole list in one datagram
	}
}
