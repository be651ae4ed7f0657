package format

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/zksidecar/zksidecar/registry"
)

const (
	// MaxOwnWeight keeps the sum of 2,000 weights within the int in which Dubbo
	// adds them up. Past that it ignores weights.
	MaxOwnWeight = 1_000_000
	// maxWarmup is the most milliseconds that fit a Java int.
	maxWarmup = math.MaxInt32 * time.Millisecond
	// maxNodeName leaves room for 250 instances in the 1 MiB listing that a Java
	// client accepts. A longer listing cuts every consumer off.
	maxNodeName = 4096
)

var (
	protocols          = []string{registry.HTTP, registry.HTTPS, registry.H2C, registry.GRPC, registry.Triple, registry.Dubbo, registry.TCP}
	serviceNamePattern = regexp.MustCompile(`^[\pL\pN_$-]+(\.[\pL\pN_$-]+)*$`)
)

// Validate refuses a service whose node would break a Java
// consumer. The error names the flag, the value (unless it is a secret) and the
// remedy.
func Validate(s registry.Service) error {
	for _, check := range []func(registry.Service) error{checkName, checkTraffic, checkTags, checkMeta, checkFormats, checkSize} {
		if err := check(s); err != nil {
			return err
		}
	}
	return nil
}

func checkName(s registry.Service) error {
	if !serviceNamePattern.MatchString(s.Name) || strings.ContainsFunc(s.Name, func(r rune) bool { return r >= 0xFFF0 }) {
		return fmt.Errorf("--service %q is not a name: use letters, digits, _, - and $, with single dots between them", s.Name)
	}
	return nil
}

func checkTraffic(s registry.Service) error {
	switch {
	case !slices.Contains(protocols, s.Protocol):
		return fmt.Errorf("--protocol %q is not known: use one of %s", s.Protocol, strings.Join(protocols, ", "))
	case s.Weight < 0 || s.Weight > MaxOwnWeight:
		return fmt.Errorf("--weight %d is out of the range that Java consumers can add up: use 0 to %d", s.Weight, MaxOwnWeight)
	case s.Warmup < 0 || s.Warmup > maxWarmup:
		return fmt.Errorf("--warmup %s is out of the range that Java consumers can read: use 0s to %s", s.Warmup, maxWarmup.Truncate(time.Hour))
	}
	return nil
}

func checkTags(s registry.Service) error {
	for _, tag := range s.Tags {
		if strings.Contains(tag, ",") {
			return fmt.Errorf("--tag %q holds a comma, which separates tags: give --tag once for each", tag)
		}
		if word := strings.ToLower(tag); word == "all" || word == "leader" {
			return fmt.Errorf("--tag %q could never be selected, since %s.%s has a meaning of its own: choose another word", tag, word, s.Name)
		}
		if err := checkValue(tag); err != nil {
			return fmt.Errorf("--tag %q %w", tag, err)
		}
	}
	return nil
}

// checkValue refuses text that a Dubbo URL cannot carry. The error is the end
// of a sentence.
func checkValue(value string) error {
	if value == "" {
		return errors.New("is empty: give a value, or leave it out")
	}
	if !utf8.ValidString(value) {
		return errors.New("is not UTF-8: write it in that encoding")
	}
	for _, r := range value {
		if strings.ContainsRune("&;#%+", r) || unicode.IsSpace(r) || unicode.IsControl(r) {
			return fmt.Errorf("holds %q, which a Dubbo URL cannot carry: leave out & ; # %% + and spaces", r)
		}
	}
	for _, cut := range cutByDubbo3 {
		if strings.Contains(value, cut+"=") {
			return fmt.Errorf("holds %q, which Dubbo 3 cuts out of a URL wherever it stands: spell it another way", cut+"=")
		}
	}
	return nil
}

func checkFormats(s registry.Service) error {
	if len(s.Formats) == 0 {
		return errors.New("--format is empty: use dubbo, curator or both")
	}
	for i, format := range s.Formats {
		if Named(format) == nil {
			return fmt.Errorf("--format %q is not known: use dubbo, curator or both", format)
		}
		if slices.Contains(s.Formats[:i], format) {
			return fmt.Errorf("--format %q is given twice, which would double the instance's share: give it once", format)
		}
		if err := Named(format).checkService(s); err != nil {
			return err
		}
	}
	return nil
}

func checkSize(s registry.Service) error {
	longest := registry.AddressOf(netip.MustParseAddrPort("[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535"))
	if size := len(providerPrefix(s, longest, time.Now())); size > maxNodeName {
		return fmt.Errorf("--service, --tag and --meta make a node name of %d bytes, and long names overflow the listing that Java consumers accept: keep it to %d", size, maxNodeName)
	}
	return nil
}
