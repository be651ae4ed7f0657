package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const fallbackKey = "fallback"

// ErrExclusiveFallback says why an exclusive service has no fallback.
var ErrExclusiveFallback = errors.New("an exclusive service can have no fallback, because its callers could then write to two places at once")

func parseFallback(p *Policy, value string) error {
	if value == "" || len(value) > 253 || strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == ',' || !unicode.IsPrint(r) }) {
		return errors.New("give the name of one service")
	}
	p.Fallback = value
	return nil
}

// WithoutFallback is the policy less that key.
func (p Policy) WithoutFallback() Policy {
	p.Fallback = ""
	p.keys = maps.Clone(p.keys)
	delete(p.keys, fallbackKey)
	return p
}

// CheckFallback refuses a fallback that leads back to its service. fallbackOf gives that of any other service, or "".
func CheckFallback(service, fallback string, fallbackOf func(service string) (string, error)) (err error) {
	chain := []string{service}
	for ; fallback != "" && err == nil && !slices.Contains(chain, fallback); fallback, err = fallbackOf(fallback) {
		chain = append(chain, fallback)
	}
	if fallback == service {
		return fmt.Errorf("the fallbacks would make a loop: %s -> %s", strings.Join(chain, " -> "), service)
	}
	return err
}
