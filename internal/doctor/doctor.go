// Package doctor looks for the reasons why a service gets no traffic, or a
// program cannot reach one, and gives each with its fix. It writes nothing.
package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/base/tcpprobe"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/session"
)

// answerTimeout is how long anything that is asked gets to answer.
const answerTimeout = 5 * time.Second

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Note marks what may be meant, or harms only some ways of calling.
	Note    Level = "note"
	Problem Level = "problem"
)

// Finding is the outcome of one test.
type Finding struct {
	Level Level `json:"level"`
	// Topic names the test, and its entry in the troubleshooting page.
	Topic   string `json:"topic"`
	Message string `json:"message"`
	Fix     string `json:"cure,omitempty"`
}

// Options says what to examine.
type Options struct {
	// Name is a service as a program calls it, or empty. With a domain it says that
	// the program relies on DNS, which turns the notes about DNS into problems.
	Name string
	// Admin is the sidecar's local API, or the zero value if that is off.
	Admin netip.AddrPort
	// A sidecar that answers overrides the ensemble, the roots and the domains.
	Session session.Options
	Layout  registry.Layout
	Domains []string
	// HomeName and Further are set if there are several ensembles.
	HomeName string
	Further  []config.Ensemble
}

type diagnosis struct {
	Options
	// status is nil if no sidecar answers.
	status   *api.Status
	findings []Finding
}

// Examine runs every test that applies, in the order in which one fault causes
// the next.
func Examine(ctx context.Context, opts Options) []Finding {
	e := &diagnosis{Options: opts}
	e.sidecar(ctx)
	zk, disconnect := e.zooKeeper(ctx)
	defer disconnect()
	e.hostServices(ctx, zk)
	asked := e.peers(ctx, zk)
	if zk != nil {
		e.javaConsumers(ctx, zk, asked)
	}
	if e.sidecarIsHere() {
		e.resolver(ctx, asked)
	}
	return e.findings
}

func (e *diagnosis) add(level Level, topic, message, fix string) {
	e.findings = append(e.findings, Finding{level, topic, message, fix})
}

func (e *diagnosis) ok(topic, format string, args ...any) {
	e.add(OK, topic, fmt.Sprintf(format, args...), "")
}

func (e *diagnosis) sidecar(ctx context.Context) {
	if !e.Admin.IsValid() {
		e.add(Note, "sidecar", "--admin is off, so only ZooKeeper and the registry are examined.", "Give the sidecar's --admin address.")
		return
	}
	status, err := fetch[api.Status](ctx, e, "/v1/status")
	if err == nil && len(status.Domains) == 0 {
		err = fmt.Errorf("what answers at %s is not a sidecar; check --admin", e.Admin)
	}
	if err != nil {
		// The client's errors have the form "cause; fix".
		cause, fix, _ := strings.Cut(err.Error(), "; ")
		if fix == "" {
			fix = "see whether the process is stopped or short of CPU, and read its log"
		}
		e.add(Problem, "sidecar", sentence(cause), sentence(fix))
		return
	}
	e.status, e.Domains = &status, status.Domains
	e.Layout = registry.Layout{Dubbo: status.DubboRoot, Curator: status.CuratorRoot}
	e.ok("sidecar", "zksidecar %s answers at %s.", status.Version, e.Admin)
}

func fetch[T any](ctx context.Context, e *diagnosis, path string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return api.Fetch[T](ctx, api.Client{Addr: e.Admin}, http.MethodGet, path)
}

// sidecarIsHere reports whether this host's sockets and files are the sidecar's too.
func (e *diagnosis) sidecarIsHere() bool {
	addr := e.Admin.Addr()
	_, ours := advertise.InterfaceOf(addr)
	return e.status != nil && (ours || addr.IsLoopback() || addr.IsUnspecified())
}

// plainName is Name without its domain.
func (e *diagnosis) plainName() string { return catalog.PlainName(e.Name, e.Domains) }

// domain is that of Name, or empty.
func (e *diagnosis) domain() string {
	return strings.ToLower(strings.Trim(e.Name[len(e.plainName()):], "."))
}

// forDNS is the level of a fault that only callers through DNS would meet.
func (e *diagnosis) forDNS() Level {
	if e.domain() == "" || e.isBalancer(proxyFor(e.domain())) {
		return Note
	}
	return Problem
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// some lists the first few items.
func some(items []string) string {
	const few = 4
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}

// closed returns those of the addresses that take no TCP connection.
func closed(ctx context.Context, addrs ...string) []string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	failed := make([]string, len(addrs))
	var dials sync.WaitGroup
	for i, addr := range addrs {
		dials.Go(func() {
			if _, err := tcpprobe.Probe(ctx, nil, addr); err != nil {
				failed[i] = addr
			}
		})
	}
	dials.Wait()
	return slices.DeleteFunc(failed, func(addr string) bool { return addr == "" })
}

func accepts(ctx context.Context, addr netip.Addr, port uint16) bool {
	return len(closed(ctx, netip.AddrPortFrom(addr, port).String())) == 0
}
