package discovery

import (
	"context"
	"errors"
	"path"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// readsAtOnce bounds the Curator nodes that one service has in flight. It is also
// how many a periodic comparison reads again, picked at random.
const readsAtOnce = 32

// nodes is the parsed content of a service's directories.
type nodes struct {
	providerDir, ruleDir, curatorDir directory

	providers map[string]*node
	rules     map[string]*registry.Rule // nil for a rule that cannot be read
	curator   map[string]*node

	applications applications
}

type node struct {
	instances  []registry.Instance
	unreadable bool
	// current says that a Curator node's data has been read and is watched.
	current bool
	// read says that a Curator node's data has been read at some time.
	read bool
	// registered is a time at which the node is known to have existed.
	registered time.Time
}

func newNodes(layout registry.Layout, service string, revisions *application.Cache) *nodes {
	n := &nodes{applications: newApplications(layout, service, revisions)}
	if layout.Dubbo != "" {
		top := path.Dir(layout.Providers(service))
		n.providerDir = directory{path: layout.Providers(service), top: top}
		n.ruleDir = directory{path: layout.Configurators(service), top: top}
	}
	// A name from the Dubbo root may be no name for a directory.
	if dir := layout.CuratorDir(service); layout.Curator != "" && session.ValidatePath(dir) == nil && path.Dir(dir) == layout.Curator {
		n.curatorDir = directory{path: dir, top: dir}
	}
	return n
}

func (n *nodes) directories() []*directory {
	return []*directory{&n.providerDir, &n.ruleDir, &n.curatorDir}
}

// invalidate notes what has to be read again.
func (n *nodes) invalidate(changes session.Changes) {
	for _, dir := range n.directories() {
		dir.invalidate(changes)
	}
	n.applications.invalidate(changes)
	for child, nd := range n.curator {
		nd.current = nd.current && !changes.Has(n.curatorDir.path+"/"+child)
	}
}

// read brings the nodes up to date. A directory or node that fails keeps what it
// had, and does not keep the others from being read.
func (n *nodes) read(ctx context.Context, r reader) error {
	rulesErr := n.ruleDir.list(ctx, r, func(children []string) {
		n.rules = keepParsed(n.rules, children, parseRule)
	})
	if session.Transient(rulesErr) {
		return rulesErr
	}
	providersErr := n.providerDir.list(ctx, r, func(children []string) {
		n.providers = keepParsed(n.providers, children, parseProvider)
		n.limitProviderWarmups(ctx, r.session)
	})
	if session.Transient(providersErr) {
		return providersErr
	}
	curatorErr := n.curatorDir.list(ctx, r, func(children []string) {
		n.curator = keepParsed(n.curator, children, func(string) *node { return &node{} })
	})
	if session.Transient(curatorErr) {
		return curatorErr
	}
	return firstError(n.readCuratorData(ctx, r), n.applications.read(ctx, r, n.providers), providersErr, curatorErr, rulesErr)
}

// limitProviderWarmups finds out when each new node whose timestamp lies in the
// future was really created. Other nodes cost no request.
func (n *nodes) limitProviderWarmups(ctx context.Context, s *session.Session) {
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	now := time.Now()
	for child, nd := range n.providers {
		if nd.registered.IsZero() && !nd.unreadable && nd.instances[0].Warmup > 0 && nd.instances[0].Started.After(now) {
			reads.Go(func() error {
				got, _ := s.Stat(ctx, n.providerDir.path+"/"+child) // without it, the warm-up starts now
				nd.limitWarmup(got.Stat, now)
				return nil
			})
		}
	}
	_ = reads.Wait() // no read returns an error
}

// limitWarmup keeps a timestamp in the future from prolonging a warm-up.
func (nd *node) limitWarmup(stat session.Stat, now time.Time) {
	if nd.registered = earlier(nd.registered, now); stat.Ctime > 0 {
		nd.registered = earlier(nd.registered, time.UnixMilli(stat.Ctime))
	}
	for i := range nd.instances {
		if in := &nd.instances[i]; in.Started.After(now) {
			in.LimitWarmup(nd.registered)
		}
	}
}

func parseRule(child string) *registry.Rule {
	rule, err := format.ParseOverride(child)
	if err != nil {
		return nil
	}
	return &rule
}

func parseProvider(child string) *node {
	in, err := format.ParseProvider(child)
	if err != nil {
		return &node{unreadable: true}
	}
	return &node{instances: []registry.Instance{in}}
}

// readCuratorData watches each node's data, since Spring drains one in place.
func (n *nodes) readCuratorData(ctx context.Context, r reader) error {
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	sampled := 0
	for child, nd := range n.curator {
		if sampled++; nd.current && (!r.periodic || sampled > readsAtOnce) {
			continue
		}
		reads.Go(func() error {
			got, err := r.session.WatchData(ctx, n.curatorDir.path+"/"+child, r.watcher)
			switch {
			case err == nil:
				instances, err := format.ParseCuratorNode(got.Data)
				*nd = node{instances: instances, unreadable: err != nil, current: true, read: true, registered: nd.registered}
				nd.limitWarmup(got.Stat, time.Now())
			case session.Inconclusive(err):
				nd.current = false
				return err
			default:
				*nd = node{unreadable: !errors.Is(err, session.ErrNoNode), read: true}
			}
			return nil
		})
	}
	return reads.Wait()
}

// content returns every instance and every rule, and the number of nodes that
// could not be read.
func (n *nodes) content() (instances []registry.Instance, rules map[string]registry.Rule, unreadable int) {
	rules = make(map[string]registry.Rule, len(n.rules))
	for name, rule := range n.rules {
		if rule == nil {
			unreadable++
		} else {
			rules[name] = *rule
		}
	}
	instances = make([]registry.Instance, 0, len(n.providers)+len(n.curator))
	for _, dir := range []map[string]*node{n.providers, n.curator} {
		for _, nd := range dir {
			if nd.unreadable {
				unreadable++
			}
			instances = append(instances, nd.instances...)
		}
	}
	return append(instances, n.applications.found.Only...), rules, unreadable
}

// outdated reports whether instances come from a directory that can no longer be read.
func (n *nodes) outdated() bool {
	return (!n.providerDir.current && len(n.providers) > 0) || (!n.curatorDir.current && len(n.curator) > 0)
}

// refused reports whether a directory of instances could not be read, or a node
// has never been.
func (n *nodes) refused() bool {
	for _, nd := range n.curator {
		if !nd.read {
			return true
		}
	}
	return n.applications.incomplete() || (n.providerDir.path != "" && !n.providerDir.current) || (n.curatorDir.path != "" && !n.curatorDir.current)
}

// takeRolledBack reports whether a listing has gone back in time since the last call.
func (n *nodes) takeRolledBack() bool {
	rolledBack := n.providerDir.rolledBack || n.curatorDir.rolledBack
	n.providerDir.rolledBack, n.curatorDir.rolledBack = false, false
	return rolledBack
}
