package catalog

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The limits of DNS, in bytes.
const (
	maxDNSName  = 253
	maxDNSLabel = 63
)

// hostNames encodes a label as browsers and curl do, which allow "_" and any "-".
var hostNames = sync.OnceValue(func() *idna.Profile {
	return idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
})

// Fold turns a registry name into its DNS name: lower case, dots kept, labels that are not
// ASCII in their IDNA form, and any other character that a host name cannot hold (except
// "_") as "-". A name that is already folded comes back without an allocation.
func Fold(name string) string {
	// Callers choose the names, so the limit also bounds the cost of a lookup.
	if len(name) > maxDNSName || isASCII(name) {
		return foldToDashes(name)
	}
	labels := strings.Split(name, ".")
	for i, label := range labels {
		if isASCII(label) {
			continue
		}
		if encoded, err := hostNames().ToASCII(strings.Map(foldASCII, label)); err == nil && encoded != "" && len(encoded) <= maxDNSLabel {
			labels[i] = encoded
		}
	}
	return foldToDashes(strings.Join(labels, "."))
}

// DNSNames gives Fold(name), and then the form with "-" for each character that is not
// ASCII, if that differs. A service has the second name unless another service has it.
func DNSNames(name string) []string {
	return slices.Compact([]string{Fold(name), foldToDashes(name)})
}

// HasDNSName reports whether name is one of DNSNames(s.Name).
func (s *Snapshot) HasDNSName(name string) bool {
	return name == s.DNSName || !isASCII(s.Name) && name == foldToDashes(s.Name)
}

// selectorNames gives the labels that select a value, such as a tag.
func selectorNames(value string) []string {
	return DNSNames(strings.ReplaceAll(value, ".", "-"))
}

func foldToDashes(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf {
			return '-'
		}
		return foldASCII(r)
	}, name)
}

// foldASCII leaves the characters that are not ASCII as they are.
func foldASCII(r rune) rune {
	switch {
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9', r == '.', r == '_', r >= utf8.RuneSelf:
		return r
	default:
		return '-'
	}
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
