package dnsserver

import (
	"net/netip"

	"github.com/miekg/dns"
)

const (
	// optLen is the size of an OPT record without options.
	optLen      = 11
	dnssecOKBit = 0x80

	// A name may be replaced by a pointer to an earlier copy of it, if that starts
	// at maxPointer or before.
	pointerMark = 0xc000
	maxPointer  = 0x3fff
	// toQuestion owns every answer. So records can be packed before the question
	// is known, and still echo its letter case.
	toQuestion = pointerMark | headerLen
)

// reply is a response being written. Its sections must be filled in order.
type reply struct {
	buf   []byte
	query *query
	limit int // for len(buf), which leaves room for the OPT record
	flags uint16

	answers, authorities, additionals int
}

// newReply starts a reply to q in buf's storage.
func newReply(buf []byte, q *query, from caller) reply {
	r := reply{
		query: q,
		limit: from.sizeLimit(q),
		flags: flagResponse | q.flags&(maskOpcode|flagRecursionDesired|flagCheckingDisabled),
	}
	if q.edns.present {
		r.limit -= optLen
	}
	var header [headerLen]byte
	r.buf = append(append(buf[:0], header[:]...), q.question...)
	return r
}

// room is the number of bytes that may still be added.
func (r *reply) room() int { return r.limit - len(r.buf) }

// finish completes the reply and returns it in wire form.
func (r *reply) finish(rcode int) []byte {
	if asked := r.query.edns; asked.present {
		opt := [optLen]byte{2: byte(dns.TypeOPT), 3: unfragmented >> 8, 4: unfragmented & 0xff, 5: byte(rcode >> 4)}
		if asked.dnssecOK {
			opt[7] = dnssecOKBit
		}
		r.buf = append(r.buf, opt[:]...)
		r.additionals++
	}
	be.PutUint16(r.buf[0:], r.query.id)
	be.PutUint16(r.buf[2:], r.flags|uint16(rcode&maskRcode))
	be.PutUint16(r.buf[4:], uint16(min(1, len(r.query.question))))
	be.PutUint16(r.buf[6:], uint16(r.answers))
	be.PutUint16(r.buf[8:], uint16(r.authorities))
	be.PutUint16(r.buf[10:], uint16(r.additionals))
	return r.buf
}

// appendFields appends what stands between a record's owner and its data.
func appendFields(buf []byte, rtype uint16, ttl uint32, dataLen int) []byte {
	buf = be.AppendUint16(buf, rtype)
	buf = be.AppendUint16(buf, dns.ClassINET)
	buf = be.AppendUint32(buf, ttl)
	return be.AppendUint16(buf, uint16(dataLen))
}

// appendAddress appends an A or AAAA record, all but its owner.
func appendAddress(buf []byte, addr netip.Addr, ttl uint32) []byte {
	size, long := addr.BitLen()/8, addr.As16()
	return append(appendFields(buf, addressType(addr), ttl, size), long[16-size:]...)
}

func addressType(addr netip.Addr) uint16 {
	if addr.Is4() {
		return dns.TypeA
	}
	return dns.TypeAAAA
}
