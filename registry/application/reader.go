// Package application reads and writes Dubbo 3's registration by application. It also
// reads that of Dubbo 2.7.
//
// An interface's mapping names applications. Each process of an application has one node,
// which names a revision. The revision's metadata says which interfaces the process offers.
package application

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Reader follows the applications that offer one service. It belongs to one goroutine.
type Reader struct {
	layout  registry.Layout
	service string
	cache   *Cache
	// asDubbo3 leaves out the processes that a Dubbo 3 consumer cannot use.
	asDubbo3 bool

	// applications holds the processes of each, by node name.
	applications map[string]*session.DirCache[*process]
	revisions    map[revisionKey]*wantedRevision
	fetches      sync.WaitGroup
}

type process struct {
	// byInterface says that it has a provider node, so its own node is of no use.
	byInterface bool
	node        *format.ApplicationNode
	refusal     error // from the latest read of node
	// instances stay as they are until the metadata of a new revision has come.
	instances []registry.Instance
	// resolved says that instances come from node.
	resolved bool
}

// Found is what a Reader knows.
type Found struct {
	// Only holds the instances that have no node by interface.
	Only []registry.Instance
	// Both holds those that have one, as that node describes them.
	Both []registry.Instance
	// Pending says that some metadata is being fetched for the first time.
	Pending bool
	// Problem says why the metadata of a process is not known.
	Problem error
}

// NewReader returns a Reader that knows no application.
func NewReader(layout registry.Layout, service string, cache *Cache) *Reader {
	return &Reader{layout: layout, service: service, cache: cache}
}

// Wait waits for the Reader's fetches, which end with the context given to Read.
func (r *Reader) Wait() { r.fetches.Wait() }

// Read reads what has changed in the mapped applications, and signals the round's Watcher when there
// is more. Without a Watcher, it waits for the metadata.
// byInterface holds the service's provider nodes. A process that has one costs no request.
// After an error, what could not be read stays as it was.
func (r *Reader) Read(ctx context.Context, round session.Round, mapped []string, byInterface []registry.Instance) (found Found, failure error) {
	r.follow(mapped)
	if len(r.applications) == 0 {
		r.revisions = nil
		return found, nil
	}
	type place struct{ application, address string }
	listed, both := map[place]bool{}, map[place]bool{}
	for _, in := range byInterface {
		listed[place{in.Application, in.HostPort()}] = true
	}
	wanted := map[revisionKey][]*process{}
	var unlisted []*process
	for _, name := range slices.Sorted(maps.Keys(r.applications)) {
		app := r.applications[name]
		failure = session.FirstError(failure, app.Refresh(ctx, round))
		for child, p := range app.Children {
			address := format.ApplicationNodeAddress(child)
			p.byInterface = listed[place{name, address}]
			if p.byInterface {
				both[place{name, hostOf(address)}] = true
			} else {
				unlisted = append(unlisted, p)
			}
		}
		failure = session.FirstError(failure, readProcesses(ctx, round, app))
		r.addRevisions(wanted, name)
	}
	r.fetchMissing(ctx, round.Session, round.Watcher, wanted)
	if round.Watcher == nil {
		r.Wait()
	}
	found.Pending, found.Problem = r.resolve(wanted)

	for _, p := range unlisted {
		for _, in := range p.instances {
			// A node is named after one of its process's ports, and the service may use another.
			if listed[place{in.Application, in.HostPort()}] {
				both[place{in.Application, in.Host}] = true
			} else {
				found.Only = append(found.Only, in)
			}
		}
	}
	for _, in := range byInterface {
		if both[place{in.Application, in.Host}] {
			found.Both = append(found.Both, in)
		}
	}
	return found, failure
}

// addRevisions files an application's processes under their revisions. The others offer nothing.
func (r *Reader) addRevisions(wanted map[revisionKey][]*process, application string) {
	for _, p := range r.applications[application].Children {
		if p.byInterface || p.node == nil || p.node.Revision == "" || r.asDubbo3 && p.node.HiddenFromDubbo3 {
			p.instances, p.resolved = nil, false
		} else {
			key := revisionKey{application, p.node.Revision}
			wanted[key] = append(wanted[key], p)
		}
	}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // it comes from Instance.HostPort
	return host
}

// follow makes the mapped applications the followed ones. A mapping keeps dead applications,
// so a directory may be missing.
func (r *Reader) follow(mapped []string) {
	for name, app := range r.applications {
		if !slices.Contains(mapped, name) {
			app.Close()
			delete(r.applications, name)
		}
	}
	for _, name := range mapped {
		if r.applications[name] != nil || registry.IsOwnApplication(name) {
			continue
		}
		if r.applications == nil {
			r.applications = map[string]*session.DirCache[*process]{}
		}
		r.applications[name] = &session.DirCache[*process]{
			Path: r.layout.Application(name), HasData: true, Parse: func(string) *process { return &process{} },
		}
	}
}

// readProcesses watches each node's data, since Dubbo changes the revision in place.
func readProcesses(ctx context.Context, round session.Round, app *session.DirCache[*process]) error {
	round.Periodic = false // each of an application's interfaces would read the same nodes
	hasProviderNode := func(child string) bool { return app.Children[child].byInterface }
	err := app.RefreshData(ctx, round, hasProviderNode, func(p *process, got session.Node, err error) {
		p.node, _ = format.ParseApplicationNode(got.Data) // a node of another kind offers nothing
		p.resolved, p.refusal = false, nil
		if errors.Is(err, session.ErrNoAuth) {
			p.refusal = err
		}
	})
	for _, p := range app.Children {
		if !p.byInterface {
			err = cmp.Or(err, p.refusal)
		}
	}
	return err
}
