package healthcheck

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Options says what to probe and how often.
type Options struct {
	Checks            []Check // all must pass
	Interval, Timeout time.Duration
	// Rise and Fall are the probes in a row that it takes to pass and to fail.
	// A ttl check has its tolerance built in, and takes one either way.
	Rise, Fall int
	// Headers go with every HTTP and gRPC check.
	Headers Headers
	// Statuses are those that pass an HTTP check with a path.
	Statuses Statuses
}

// Result is the state of one check.
type Result struct {
	// Check is unique in its service: the second of two that read alike ends in " #2".
	Check  string `json:"check"`
	Health Health `json:"health"`
	// Passed, Output and At describe the latest probe.
	Passed bool      `json:"passed"`
	Output string    `json:"output"`
	At     time.Time `json:"at,omitzero"`
	// Failures counts the probes that have failed.
	Failures uint64 `json:"failures"`
	// PortClosed says that the latest probe's connection was refused.
	PortClosed bool `json:"-"`

	sign Sign
}

// Monitor runs a service's checks.
type Monitor struct {
	opts   Options
	log    *slog.Logger
	pinger pinger

	mu       sync.Mutex
	results  []Result
	lastBeat time.Time
}

// NewMonitor returns a Monitor whose health is Unknown. If it replaces another,
// previous passes on the last heartbeat; otherwise previous is nil.
func NewMonitor(opts Options, previous *Monitor, log *slog.Logger) *Monitor {
	m := &Monitor{opts: opts, log: log}
	alike := map[string]int{}
	for _, check := range opts.Checks {
		name := check.String()
		alike[name]++
		if alike[name] > 1 {
			name = fmt.Sprintf("%s #%d", name, alike[name])
		}
		m.results = append(m.results, Result{Check: name, Health: Unknown})
	}
	if previous != nil {
		previous.mu.Lock()
		defer previous.mu.Unlock()
		m.lastBeat = previous.lastBeat
	}
	return m
}

// Run probes until ctx ends. It calls changed, one call at a time, whenever the
// service as a whole turns Passing or Failing.
func (m *Monitor) Run(ctx context.Context, target Target, changed func(Health)) {
	healthChanged := make(chan struct{}, 1)
	healthChanged <- struct{}{} // there may be restored verdicts
	var probing sync.WaitGroup
	defer probing.Wait()
	for i := range m.opts.Checks {
		probing.Go(func() { m.watch(ctx, i, target, healthChanged) })
	}
	for reported := Unknown; ; {
		select {
		case <-ctx.Done():
			return
		case <-healthChanged:
		}
		if target.OnSign != nil {
			target.OnSign(m.Sign())
		}
		if health := m.Health(); health != reported && health != Unknown {
			reported = health
			changed(health)
		}
	}
}

// Health is the state of the service: that of its worst check.
func (m *Monitor) Health() Health {
	results := m.Results()
	for _, worst := range []Health{Failing, Unknown} {
		if slices.ContainsFunc(results, func(r Result) bool { return r.Health == worst }) {
			return worst
		}
	}
	return Passing
}

// Results returns the state of each check.
func (m *Monitor) Results() []Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.results)
}

// Heartbeat renews the ttl checks, and reports whether there are any.
func (m *Monitor) Heartbeat() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastBeat = time.Now()
	return slices.ContainsFunc(m.opts.Checks, func(c Check) bool { return c.kind == heartbeat })
}

func (m *Monitor) watch(ctx context.Context, i int, target Target, healthChanged chan<- struct{}) {
	check := m.opts.Checks[i]
	v := riseFall{health: m.Results()[i].Health, rise: m.opts.Rise, fall: m.opts.Fall}
	if check.kind == heartbeat {
		v.rise, v.fall = 1, 1
	}
	var seen signs
	began := time.Now()
	ticker := time.NewTicker(m.opts.Interval)
	defer ticker.Stop()
	for first := true; ; first = false {
		output, err := m.probe(ctx, check, target)
		before, signBefore := v.health, seen.sign
		if first && err == nil && v.health == Unknown && target.HasRisen != nil && target.HasRisen() {
			v.health = Passing
		}
		if err != nil && target.OnSign != nil {
			seen.observe(m.signOf(ctx, check, target, err))
		} else {
			seen.observe(NoSign)
		}
		if ctx.Err() != nil {
			return
		}
		// A restarted sidecar has missed the last heartbeat, which proves nothing yet.
		if !isOwnShortage(err) && (!errors.Is(err, errNoHeartbeat) || time.Since(began) > check.ttl) {
			v.observe(err == nil)
		}
		if err != nil {
			output = err.Error()
		}
		m.record(i, Result{Health: v.health, Passed: err == nil, Output: output, At: time.Now(), PortClosed: errors.Is(err, syscall.ECONNREFUSED), sign: seen.sign})
		if v.health != before || seen.sign != signBefore {
			select {
			case healthChanged <- struct{}{}:
			default:
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// isOwnShortage reports whether the sidecar lacked the means to probe, which says nothing
// about the service.
func isOwnShortage(err error) bool {
	return slices.ContainsFunc([]error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN},
		func(shortage error) bool { return errors.Is(err, shortage) })
}

func (m *Monitor) record(i int, result Result) {
	m.mu.Lock()
	before := m.results[i].Health
	result.Check = m.results[i].Check
	result.Failures = m.results[i].Failures
	if !result.Passed {
		result.Failures++
	}
	m.results[i] = result
	m.mu.Unlock()
	switch result.Health {
	case before:
	case Passing:
		m.log.Info("check passes", "check", result.Check)
	default:
		m.log.Warn("check fails", "check", result.Check, "output", result.Output)
	}
}

func (m *Monitor) probe(ctx context.Context, check Check, target Target) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	switch check.kind {
	case anyReply, httpGet:
		output, err = target.probeHTTP(ctx, check, m.opts)
	case http2Ping, dubboPing:
		output, err = m.pinger.probe(ctx, target, check)
	case tcpConnect:
		output, err = target.probeTCP(ctx, check)
	case grpcHealth:
		output, err = target.probeGRPC(ctx, check, m.opts.Headers)
	case command:
		output, err = probeCommand(ctx, check)
	case heartbeat:
		output, err = m.probeHeartbeat(check)
	}
	// Compare with the clock, since a socket's deadline can fire just before the context's.
	if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
		if check.kind == command || check.kind == heartbeat {
			return "", fmt.Errorf("%w within %v", errNoAnswer, m.opts.Timeout)
		}
		return "", fmt.Errorf("%w within %v from %s", errNoAnswer, m.opts.Timeout, target.completeURL(check).Host)
	}
	return output, err
}

var errNoHeartbeat = errors.New("no heartbeat yet; POST /v1/heartbeat to the local API")

func (m *Monitor) probeHeartbeat(check Check) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lastBeat.IsZero() {
		return "", errNoHeartbeat
	}
	age := time.Since(m.lastBeat)
	output := fmt.Sprintf("last heartbeat %v ago", age.Round(time.Millisecond))
	if age > check.ttl {
		return "", errors.New(output)
	}
	return output, nil
}
