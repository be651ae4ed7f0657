package healthcheck

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/base/tcpprobe"
)

// Sign is what failing checks say about a server, beyond that it is not fit for traffic. With a check
// that only a writable database passes, it tells a replica from a server that is down.
type Sign int

// The signs.
const (
	// NoSign: the checks pass, or their failure says nothing more.
	NoSign Sign = iota
	// Refuses: the server runs, and keeps answering a check with no.
	Refuses
	// Closed: its port takes no connection.
	Closed
)

// refusalsForSign is how many probes in a row must be refused. A server that starts or stops may
// refuse one or two.
const refusalsForSign = 3

// busy matches what PostgreSQL, MySQL and Redis say while they can serve nobody, whatever their role.
var busy = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)too many (clients|connections)|connection slots|max number of clients|starting up|shutting down|` +
		`in recovery mode|not yet accepting|shutdown in progress|\bLOADING\b|\bBUSY\b|timed? ?out`)
})

// broken matches the output of a server or a check that does not work, where a replica would say no.
var broken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(50[024] |exit status 1(2[6-9]|[3-9]\d)\b)`) })

// errNoAnswer comes with the time that a probe was given.
var errNoAnswer = errors.New("no answer")

// signOf gives the sign of one probe that has failed.
func (m *Monitor) signOf(ctx context.Context, check Check, target Target, failure error) Sign {
	ctx, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	_, closed := tcpprobe.Probe(ctx, target.Resolver, target.HostPort())
	_, network := errors.AsType[*net.OpError](failure)
	switch {
	case isOwnShortage(failure), isOwnShortage(closed):
		return NoSign
	case closed != nil:
		return Closed
	case check.kind == heartbeat, network, errors.Is(failure, errNoAnswer), busy().MatchString(failure.Error()), broken().MatchString(failure.Error()):
		return NoSign
	default:
		return Refuses
	}
}

// Sign is that of the service: Closed if any check has seen that, and Refuses if all that fail do so.
func (m *Monitor) Sign() Sign {
	failing := slices.DeleteFunc(m.Results(), func(r Result) bool { return r.Passed || r.At.IsZero() })
	switch {
	case slices.ContainsFunc(failing, func(r Result) bool { return r.sign == Closed }):
		return Closed
	case len(failing) > 0 && !slices.ContainsFunc(failing, func(r Result) bool { return r.sign != Refuses }):
		return Refuses
	default:
		return NoSign
	}
}

// signs turns the signs of single probes into that of their check.
type signs struct {
	sign     Sign
	refusals int
}

func (s *signs) observe(sign Sign) {
	s.refusals++
	if sign != Refuses {
		s.refusals = 0
	}
	s.sign = sign
	if sign == Refuses && s.refusals < refusalsForSign {
		s.sign = NoSign
	}
}
