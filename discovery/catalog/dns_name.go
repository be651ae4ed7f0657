package catalog

import (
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

// selectorName gives the label that selects a value, such as a tag.
func selectorName(value string) string {
	return Fold(strings.ReplaceAll(value, ".", "-"))
}

// foldToDashes is Fold without IDNA: each character that is not ASCII becomes "-".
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
