// Package healthcheck probes a service and decides, with rise and fall, whether
// it is healthy.
package healthcheck

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

type kind int

const (
	anyReply kind = iota // any answer to OPTIONS /
	http2Ping
	dubboPing
	httpGet
	tcpConnect
	grpcHealth
	command
	heartbeat
)

// Check is one way of probing a service. Checks can be compared with ==.
type Check struct {
	kind kind
	// url holds the parts that were given. The Target supplies the rest.
	url     string
	command string
	ttl     time.Duration
}

const forms = "write /path, http(s)://host/path, tcp[://host:port], grpc[://host:port/service], exec:COMMAND or ttl:10s"

// Default is the check for a service that was given none. The service must answer
// if its protocol is known, because a frozen process still accepts connections.
func Default(protocol string) Check {
	switch protocol {
	case "http", "https", "h2c":
		return Check{kind: anyReply}
	case "grpc", "tri":
		return Check{kind: http2Ping}
	case "dubbo":
		return Check{kind: dubboPing}
	default:
		return Check{kind: tcpConnect}
	}
}

// SendsHeaders reports whether Options.Headers applies to the check.
func (c Check) SendsHeaders() bool {
	return c.kind == anyReply || c.kind == httpGet || c.kind == grpcHealth
}

// UsesTargetHost reports whether the check connects to the Target's host, because it names none.
func (c Check) UsesTargetHost() bool {
	return c.kind != command && c.kind != heartbeat && c.parsedURL().Hostname() == ""
}

// OnlyConnectsToTarget reports whether the check does nothing but connect to the Target's host and port.
func (c Check) OnlyConnectsToTarget() bool { return c.UsesTargetHost() && c.parsedURL().Host == "" }

// TestsStatus reports whether Options.Statuses applies to the check.
func (c Check) TestsStatus() bool { return c.kind == httpGet }

// Parse reads a check as --check takes it.
func Parse(text string) (Check, error) {
	switch scheme, rest, _ := strings.Cut(text, ":"); {
	case text == "tcp":
		return Check{kind: tcpConnect}, nil
	case text == "grpc":
		return Check{kind: grpcHealth}, nil
	case scheme == "exec":
		if strings.TrimSpace(rest) == "" {
			return Check{}, errors.New("the command is missing; write exec:COMMAND")
		}
		return Check{kind: command, command: rest}, nil
	case scheme == "ttl":
		ttl, err := time.ParseDuration(rest)
		if err != nil || ttl <= 0 {
			return Check{}, fmt.Errorf("%q is not a time to live; write it like ttl:10s", rest)
		}
		return Check{kind: heartbeat, ttl: ttl}, nil
	default:
		return parseURL(text)
	}
}

func parseURL(text string) (Check, error) {
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" {
		return Check{}, notACheck(text)
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return Check{}, fmt.Errorf("%q has a bad port; use a number from 1 to 65535", redacted(u))
		}
	}
	switch {
	case u.Scheme == "http", u.Scheme == "https", strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "//"):
		return Check{kind: httpGet, url: text}, nil
	case u.Scheme == "grpc":
		return Check{kind: grpcHealth, url: text}, nil
	case u.Scheme == "tcp" && strings.Trim(u.Path, "/") == "":
		return Check{kind: tcpConnect, url: text}, nil
	default:
		return Check{}, notACheck(text)
	}
}

// notACheck quotes only the start of the text, since the rest may hold a password.
func notACheck(text string) error {
	start := plainStart.FindString(text)
	if start != text {
		start += "..."
	}
	return fmt.Errorf("%q is not a check; %s", start, forms)
}

// String is the check as it was written, less any password or token in its URL, and
// less a command's arguments.
func (c Check) String() string {
	switch {
	case c.url != "":
		return redacted(c.parsedURL())
	case c.kind == anyReply:
		return "OPTIONS /"
	case c.kind == http2Ping:
		return "HTTP/2 PING"
	case c.kind == dubboPing:
		return "Dubbo heartbeat"
	case c.kind == tcpConnect:
		return "tcp"
	case c.kind == grpcHealth:
		return "grpc"
	case c.kind == command:
		return "exec:" + programOf(c.command)
	default:
		return "ttl:" + c.ttl.String()
	}
}

func (c Check) parsedURL() *url.URL {
	u, _ := url.Parse(c.url) // Parse has accepted it
	return u
}

var secretParam = regexp.MustCompile(`(?i)([?&][^=&]*(?:token|passw|secret|key)[^=&]*=)[^&]*`)

func redacted(u *url.URL) string { return secretParam.ReplaceAllString(u.Redacted(), "${1}xxxxx") }

var plainStart = regexp.MustCompile(`^[\w./+-]*`)

// programOf hides all of a command but its program, because a password can be any
// word, as in `PGPASSWORD=x psql` and `redis-cli -a x ping`.
func programOf(command string) string {
	switch words := strings.Fields(command); {
	case plainStart.FindString(words[0]) != words[0]:
		return "xxxxx"
	case len(words) > 1:
		return words[0] + " xxxxx"
	default:
		return words[0]
	}
}
