package dnsserver

import (
	"unsafe"

	"github.com/miekg/dns"
)

// scanner reads the common form of query in place, without an allocation: one
// question about a host name, and at most a plain OPT record. It accepts only
// what it fully understands, and then gives exactly what unpackQuery gives.
type scanner struct {
	query       query
	name, spare [maxNameLen]byte
}

// hostChars maps each byte that a host name may hold to its lower case, and every
// other to zero.
var hostChars = func() (table [256]byte) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyz0123456789-_") {
		table[c] = c
	}
	for c := byte('A'); c <= 'Z'; c++ {
		table[c] = c - 'A' + 'a'
	}
	return table
}()

// scan returns the query in packet, which is good until the next call, or nil if
// the packet is one for the library.
func (s *scanner) scan(packet []byte) *query {
	// The four counts, read as one number.
	const oneQuestion, oneQuestionAndOPT = 1 << 48, 1<<48 | 1

	if !isRequest(packet) {
		return nil
	}
	flags, counts := be.Uint16(packet[2:]), be.Uint64(packet[4:])
	if flags&maskOpcode != 0 || counts != oneQuestion && counts != oneQuestionAndOPT {
		return nil
	}
	body := packet[headerLen:]
	name, ok := s.scanName(body)
	end := len(name) + 2 + 4 // the first length and the root, then type and class
	if !ok || len(body) < end {
		return nil
	}
	s.query = query{
		packet: packet, id: be.Uint16(packet), flags: flags,
		question: body[:end], name: name, spare: s.spare[:0],
		qtype: be.Uint16(body[end-4:]), qclass: be.Uint16(body[end-2:]),
	}
	rest := body[end:]
	if counts == oneQuestionAndOPT {
		s.query.edns, ok = scanOPT(rest)
	} else {
		ok = len(rest) == 0
	}
	if !ok || s.query.qclass != dns.ClassINET {
		return nil
	}
	return &s.query
}

// scanName reads an uncompressed name of one label or more.
func (s *scanner) scanName(wire []byte) (string, bool) {
	const maxLabelLen = 63
	wire = wire[:min(len(wire), maxNameLen)]
	for at := 0; at < len(wire); {
		size := int(wire[at])
		if size == 0 && at > 0 {
			return view(s.name[:at-1]), true
		}
		if size == 0 || size > maxLabelLen || at+size >= len(wire) {
			break
		}
		label := s.name[at : at+size]
		for i, c := range wire[at+1 : at+1+size] {
			label[i] = hostChars[c]
			if label[i] == 0 {
				return "", false
			}
		}
		s.name[at+size] = '.'
		at += size + 1
	}
	return "", false
}

// scanOPT reads an OPT record that fills wire, and whose options are all of the
// kinds that any content is valid for.
func scanOPT(wire []byte) (edns, bool) {
	if len(wire) < optLen || wire[0] != 0 || be.Uint16(wire[1:]) != dns.TypeOPT ||
		int(be.Uint16(wire[9:])) != len(wire)-optLen {
		return edns{}, false
	}
	for options := wire[optLen:]; len(options) > 0; {
		if len(options) < 4 {
			return edns{}, false
		}
		code, end := be.Uint16(options), 4+int(be.Uint16(options[2:]))
		if code != dns.EDNS0COOKIE && code != dns.EDNS0PADDING || end > len(options) {
			return edns{}, false
		}
		options = options[end:]
	}
	return edns{present: true, size: be.Uint16(wire[3:]), version: wire[6], dnssecOK: wire[7]&dnssecOKBit != 0}, true
}

// view returns a string that shares b's memory, which must be dropped before b changes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
