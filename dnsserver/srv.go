package dnsserver

import (
	"encoding/hex"
	"math"
	"math/rand/v2"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

const (
	srvPriority = 1
	// srvFallbackPriority is for an instance that the split or the zone gives no traffic.
	srvFallbackPriority = 2
	// srvWeightScale undoes HAProxy's division of SRV weights by 256.
	srvWeightScale = 256
	// srvTargetAt is where the target starts in a packed record: after the owner,
	// the fixed fields, and the priority, weight and port.
	srvTargetAt = 2 + 10 + 6
)

// serviceSet is the packed SRV records of one selection, in order of address.
type serviceSet []serviceEntry

type serviceEntry struct {
	record []byte
	glue   []byte // the target's address record, all but its owner
	// repeat says that the entry before has the same target.
	repeat bool
}

func packServices(s *catalog.Selection, domain string, ttl uint32) serviceSet {
	heaviest := 0
	for i := range s.Endpoints {
		heaviest = max(heaviest, s.DrawWeight(i))
	}
	set := make(serviceSet, len(s.Endpoints))
	for i, e := range s.Endpoints {
		addr := addrOf(e)
		// RFC 2782 forbids compression in a target, and some clients enforce that.
		target := append(appendLabels(nil, hex.EncodeToString(addr.AsSlice())+"."+addrLabel+"."+domain), 0)

		buf := make([]byte, 0, srvTargetAt+len(target)+10+addr.BitLen()/8)
		buf = appendFields(be.AppendUint16(buf, toQuestion), dns.TypeSRV, ttl, 6+len(target))
		priority := uint16(srvPriority)
		if s.Route != nil && !s.Drawable(i) {
			priority = srvFallbackPriority
		}
		for _, field := range [...]uint16{priority, srvWeight(s.DrawWeight(i), heaviest), e.Addr.Port()} {
			buf = be.AppendUint16(buf, field)
		}
		buf = append(buf, target...)
		set[i] = serviceEntry{
			record: buf,
			glue:   appendAddress(buf[len(buf):], addr, ttl),
			repeat: i > 0 && addr == addrOf(s.Endpoints[i-1]),
		}
	}
	return set
}

// srvWeight scales a weight for an SRV record. Only 0 gives 0.
func srvWeight(weight, heaviest int) uint16 {
	if weight == 0 {
		return 0
	}
	scale := min(srvWeightScale, math.MaxUint16/float64(heaviest))
	return uint16(max(1, math.Round(float64(weight)*scale)))
}

// write adds as many records as fit, starting at random, and then as much of
// their glue. Missing glue is no truncation: the caller can ask for it.
func (s serviceSet) write(r *reply) {
	if len(s) == 0 {
		return
	}
	start := rand.IntN(len(s))
	head := start // the first record of that target, whose glue must not come twice
	for s[head].repeat {
		head--
	}
	at := len(r.buf)
	for i := range s {
		entry := &s[(start+i)%len(s)]
		if len(entry.record) > r.room() {
			r.flags |= flagTruncated
			break
		}
		r.buf = append(r.buf, entry.record...)
		r.answers++
	}
	for i := range r.answers {
		place := (start + i) % len(s)
		entry := &s[place]
		if newTarget := i == 0 || !entry.repeat && place != head; newTarget && !entry.writeGlue(r, at) {
			return
		}
		at += len(entry.record)
	}
}

// writeGlue adds the glue for a record that was written at the given offset, and
// reports whether it fitted.
func (e *serviceEntry) writeGlue(r *reply, recordAt int) bool {
	var pointer [2]byte
	owner := e.record[srvTargetAt:]
	if target := recordAt + srvTargetAt; target <= maxPointer {
		owner = be.AppendUint16(pointer[:0], pointerMark|uint16(target))
	}
	if len(owner)+len(e.glue) > r.room() {
		return false
	}
	r.buf = append(append(r.buf, owner...), e.glue...)
	r.additionals++
	return true
}
