package routing

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Tag is one lane of a tag rule. It has the instances at its addresses, or else those that match.
type Tag struct {
	Name      string
	Addresses Addresses
	// Match is nil unless Addresses is empty. All of it must hold.
	Match []ParamMatch
}

// ParamMatch tests one parameter of an instance. One that is missing is empty.
type ParamMatch struct {
	Key     string
	Matches func(value string) bool
}

func (t *Tag) has(in Instance) bool {
	if t.Match == nil {
		return t.Addresses.contain(in.Addr)
	}
	return !slices.ContainsFunc(t.Match, func(m ParamMatch) bool { return !m.Matches(in.param(m.Key)) })
}

// Addresses is a set of addresses. A long list of plain ones costs two lookups.
type Addresses struct {
	given    bool
	hostName string                  // one of the entries that are names
	plain    map[netip.AddrPort]bool // port 0 is any
	patterns []func(netip.AddrPort) bool
}

// Patterns counts the entries that are compared one by one.
func (a *Addresses) Patterns() int { return len(a.patterns) }

// Add takes "10.1.0.5", "10.1.*.1-9" or "[::1]", each with or without a port, or "10.1.0.0/16", "*" or
// "0.0.0.0:PORT". Any other text matches nothing, as in Dubbo.
func (a *Addresses) Add(text string) {
	a.given, text = true, strings.TrimSpace(text)
	host, port, ok := cutPort(text)
	addr, notPlain := netip.ParseAddr(host)
	network, notNetwork := netip.ParsePrefix(text)
	switch {
	case notNetwork == nil:
		a.patterns = append(a.patterns, func(in netip.AddrPort) bool { return network.Contains(in.Addr()) })
	case !ok:
	case text == "*" || text == "*.*.*.*" || host == "0.0.0.0" && port != 0:
		a.patterns = append(a.patterns, func(in netip.AddrPort) bool { return port == 0 || port == in.Port() })
	case notPlain != nil && !strings.Contains(host, ":") && strings.ContainsFunc(host, unicode.IsLetter):
		a.hostName = text
	case notPlain != nil:
		a.patterns = append(a.patterns, func(in netip.AddrPort) bool {
			return (port == 0 || port == in.Port()) && matchesAddress(host, in.Addr())
		})
	case a.plain == nil:
		a.plain = map[netip.AddrPort]bool{netip.AddrPortFrom(addr, port): true}
	default:
		a.plain[netip.AddrPortFrom(addr, port)] = true
	}
}

func (a *Addresses) contain(addr netip.AddrPort) bool {
	return a.plain[addr] || a.plain[netip.AddrPortFrom(addr.Addr(), 0)] ||
		slices.ContainsFunc(a.patterns, func(matches func(netip.AddrPort) bool) bool { return matches(addr) })
}

// cutPort gives port 0 if there is none.
func cutPort(text string) (host string, port uint16, ok bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.Count(text, ":") > 1 && text[max(colon-1, 0)] != ']' {
		return strings.Trim(text, "[]"), 0, true
	}
	number, err := strconv.ParseUint(text[colon+1:], 10, 16)
	return strings.Trim(text[:colon], "[]"), uint16(number), err == nil && number > 0
}

// matchesAddress compares each part of an address with a number, a range of numbers, or "*".
func matchesAddress(pattern string, addr netip.Addr) bool {
	separator, base, size := ".", 10, 1
	if addr.Is6() {
		separator, base, size = ":", 16, 2
	}
	rest := addr.AsSlice()
	for part := range strings.SplitSeq(pattern, separator) {
		if len(rest) == 0 {
			return false
		}
		var n uint64
		for _, b := range rest[:size] {
			n = n<<8 | uint64(b)
		}
		rest = rest[size:]
		if part == "*" {
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, base, 32)
		last, lastErr := strconv.ParseUint(to, base, 32)
		if firstErr != nil || lastErr != nil || n < first || n > last {
			return false
		}
	}
	return len(rest) == 0
}
