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
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// readsAtOnce bounds the nodes that one application has in flight.
const readsAtOnce = 32

// Reader follows the applications that offer one service. It belongs to one goroutine.
type Reader struct {
	layout  registry.Layout
	service string
	cache   *Cache
	// asDubbo3 leaves out the processes that a Dubbo 3 consumer cannot use.
	asDubbo3 bool

	applications map[string]*application
	revisions    map[revisionKey]*wantedRevision
	fetches      sync.WaitGroup
}

type application struct {
	dir       string
	current   bool                // processes is from the latest listing, and a watch is armed
	processes map[string]*process // by node name
}

type process struct {
	current bool // node is from the latest read, and a watch is armed
	node    *format.ApplicationNode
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

// Invalidate notes what has to be read again.
func (r *Reader) Invalidate(changes session.Changes) {
	for _, app := range r.applications {
		app.current = app.current && !changes.Has(app.dir)
		for name, p := range app.processes {
			p.current = p.current && !changes.Has(app.dir+"/"+name)
		}
	}
}

// Relist makes the next Read list each application again.
func (r *Reader) Relist() {
	for _, app := range r.applications {
		app.current = false
	}
}

// Read reads what has changed in the mapped applications, and signals w when there is more.
// If w is nil, it sets no watch and waits for the metadata.
// byInterface holds the service's provider nodes. A process that has one costs no request.
// After an error, what could not be read stays as it was.
func (r *Reader) Read(ctx context.Context, s *session.Session, w *session.Watcher, mapped []string, byInterface []registry.Instance) (found Found, failure error) {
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
		err := app.list(ctx, s, w)
		var reads errgroup.Group
		reads.SetLimit(readsAtOnce)
		for child, p := range app.processes {
			if address := format.ApplicationNodeAddress(child); listed[place{name, address}] {
				*p, both[place{name, hostOf(address)}] = process{}, true
			} else if unlisted = append(unlisted, p); !p.current {
				reads.Go(func() error { return p.read(ctx, s, w, app.dir+"/"+child) })
			}
		}
		if err = cmp.Or(reads.Wait(), err); failure == nil || session.Transient(err) {
			failure = err
		}
		r.addRevisions(wanted, name)
	}
	r.fetchMissing(ctx, s, w, wanted)
	if w == nil {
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
	for _, p := range r.applications[application].processes {
		if p.node == nil || p.node.Revision == "" || r.asDubbo3 && p.node.HiddenFromDubbo3 {
			p.instances = nil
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

// follow makes the mapped applications the followed ones.
func (r *Reader) follow(mapped []string) {
	maps.DeleteFunc(r.applications, func(name string, _ *application) bool { return !slices.Contains(mapped, name) })
	for _, name := range mapped {
		if r.applications[name] == nil && !registry.IsOwnApplication(name) {
			if r.applications == nil {
				r.applications = map[string]*application{}
			}
			r.applications[name] = &application{dir: path.Join(r.layout.Applications(), name)}
		}
	}
}

// list treats a missing directory as an empty one, since a mapping keeps dead applications.
func (a *application) list(ctx context.Context, s *session.Session, w *session.Watcher) error {
	if a.current {
		return nil
	}
	dir, err := s.WatchChildren(ctx, a.dir, w)
	if err != nil && !errors.Is(err, session.ErrNoNode) {
		return err
	}
	processes := make(map[string]*process, len(dir.Children))
	for _, child := range dir.Children {
		processes[child] = cmp.Or(a.processes[child], &process{})
	}
	a.processes, a.current = processes, true
	return nil
}

// read watches the node's data, since Dubbo changes the revision in place.
func (p *process) read(ctx context.Context, s *session.Session, w *session.Watcher, path string) error {
	got, err := s.WatchData(ctx, path, w)
	if session.Inconclusive(err) {
		return err
	}
	p.node, _ = format.ParseApplicationNode(got.Data) // a node of another kind offers nothing
	p.current, p.resolved = err == nil, false
	if errors.Is(err, session.ErrNoNode) {
		return nil
	}
	return err
}
