package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// maxDuration fits the 32 bits of milliseconds in which ZooKeeper and Dubbo count.
const maxDuration = 24 * 24 * time.Hour

var (
	domainPattern = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	namePattern   = regexp.MustCompile(`^[^\s/:=*.]+(\.[^\s/:=*.]+)*$`)
)

func verbatim(text string) (string, error)  { return text, nil }
func lowerCase(text string) (string, error) { return strings.ToLower(text), nil }

// isOff also takes "false", which is what tools that write YAML make of off.
func isOff(text string) bool {
	return strings.EqualFold(text, "off") || strings.EqualFold(text, "false")
}

// orOff reads "off" as the zero value.
func orOff[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (value T, err error) {
		if isOff(text) {
			return value, nil
		}
		return parse(text)
	}
}

func duration(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a duration; write it with a unit, like 500ms, 10s or 2m", text)
		case d < least || d > maxDuration:
			return 0, fmt.Errorf("%s is out of range; use %v to %.0fh", text, least, maxDuration.Hours())
		}
		return d, nil
	}
}

func parseTTL(text string) (time.Duration, error) {
	ttl, err := duration(0)(text)
	if ttl%time.Second != 0 {
		return 0, fmt.Errorf("a DNS TTL cannot be %s; use whole seconds", text)
	}
	return ttl, err
}

func number(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > math.MaxInt32 {
			return 0, fmt.Errorf("%q is not allowed; use a whole number from %d up", text, least)
		}
		return n, nil
	}
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not allowed; use true or false", text)
}

func parsePort(text string) (uint16, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a port; use a number from 1 to 65535", text)
	}
	return uint16(n), nil
}

// parseListener takes no host name but localhost: the sidecar may itself be the
// resolver that would have to answer for it.
func parseListener(text string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(text)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	addr, notAddr := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "0.0.0.0"), port))
	if err != nil || notAddr != nil {
		return addr, fmt.Errorf("%q is not an address to listen on; write an IP address and a port, like 127.0.0.1:8080", text)
	}
	return addr, nil
}

func parseNameServer(text string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(addr, 53), nil
	}
	server, err := parseListener(text)
	if err != nil || server.Port() == 0 || server.Addr().IsUnspecified() {
		return server, fmt.Errorf("%q is not a name server; write an IP address, with a port if that is not 53", text)
	}
	return server, nil
}

func parseDomain(text string) (string, error) {
	domain := strings.ToLower(strings.Trim(text, "."))
	switch {
	case !domainPattern.MatchString(domain) || len(domain) > 128:
		return "", fmt.Errorf("%q is not a domain; write it like zk.local", text)
	case domain == "local":
		return "", errors.New("answering for all of local would turn the host's mDNS off; use a domain below it, like zk.local")
	}
	return domain, nil
}

func parseName(text string) (string, error) {
	if text != "*" && !namePattern.MatchString(text) {
		return "", fmt.Errorf("%q is not a service's name; write it like orders, or * for all", text)
	}
	return text, nil
}

func parseRoot(text string) (string, error) {
	if isOff(text) {
		return "", nil
	}
	root := strings.TrimSuffix(text, "/")
	if root == "" {
		return "", errors.New("/ holds ZooKeeper's own nodes; use a path below it, or off")
	}
	return root, session.ValidatePath(root)
}

// parseDir keeps a directory named ~ from being made.
func parseDir(text string) (string, error) {
	if strings.HasPrefix(text, "~") {
		return "", fmt.Errorf("%q starts with ~, which only a shell expands; write the whole path", text)
	}
	return text, nil
}

func parseUpstream(text string) (balancer.Upstream, error) {
	name, address, _ := strings.Cut(text, "=")
	address, tcp := strings.CutPrefix(address, "tcp://")
	if !tcp {
		address = strings.TrimPrefix(address, "http://")
	}
	listen, err := parseListener(address)
	if err != nil || listen.Port() == 0 || !namePattern.MatchString(name) {
		return balancer.Upstream{}, fmt.Errorf("%q is not an upstream; write it like orders=127.0.0.1:9001 or db=tcp://127.0.0.1:5432", text)
	}
	return balancer.Upstream{Service: name, Listen: listen, TCP: tcp}, nil
}

func parseParam(text string) (registry.Param, error) {
	key, value, found := strings.Cut(text, "=")
	if !found {
		return registry.Param{}, errors.New("the = is missing; write KEY=VALUE")
	}
	return registry.Param{Key: key, Value: value}, nil
}

func parseFormats(text string) ([]registry.Format, error) {
	if strings.EqualFold(text, "both") {
		return []registry.Format{registry.FormatDubbo, registry.FormatCurator}, nil
	}
	return []registry.Format{registry.Format(strings.ToLower(text))}, nil
}

func parseLogFormat(text string) (json bool, err error) {
	switch strings.ToLower(text) {
	case "json":
		return true, nil
	case "text":
		return false, nil
	default:
		return false, fmt.Errorf("%q is not a log format; use text or json", text)
	}
}

func parseLogLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		err = fmt.Errorf("%q is not a log level; use debug, info, warn or error", text)
	}
	return level, err
}

// parseCollector does not repeat the text, which may hold a password.
func parseCollector(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("it must be a URL such as http://127.0.0.1:4318")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return nil, errors.New("the URL can have no user and no query; give credentials in OTEL_EXPORTER_OTLP_HEADERS")
	}
	return u, nil
}

// stopSignals are those that servers use, and that the sidecar can also receive.
var stopSignals = map[string]syscall.Signal{
	"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "HUP": syscall.SIGHUP,
	"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH,
}

func parseSignal(text string) (syscall.Signal, error) {
	sig, ok := stopSignals[strings.TrimPrefix(strings.ToUpper(text), "SIG")]
	if !ok {
		return 0, fmt.Errorf("%q is not a stop signal; use TERM, INT, QUIT, HUP, USR1, USR2 or WINCH", text)
	}
	return sig, nil
}
