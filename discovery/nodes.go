package discovery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// nodes is the parsed content of a service's directories.
type nodes struct {
	providers, curator session.DirCache[*node]
	rules              session.DirCache[*registry.Rule] // nil for a rule that cannot be read
	applications       *applications
	// hasPrimary is set by the owner before refresh.
	hasPrimary bool

	// listed holds the instances as content last gave them, and unreadable counts the nodes beside those.
	listed     members.Nodes
	unreadable int
	// providedBy holds each application that has had an instance. Its rules still apply to held ones.
	providedBy map[string]bool

	mu sync.Mutex // guards the rest while data is read
	// changed holds the nodes that content has yet to take in.
	changed map[*node]bool
	// unread holds the Curator nodes whose data has never been read.
	unread map[*node]bool
}

type node struct {
	name       string
	instances  []registry.Instance
	unreadable bool
	// registered is a time at which the node is known to have existed.
	registered time.Time

	// listed and counted are its part of nodes.listed and nodes.unreadable.
	listed  []*registry.Instance
	counted bool
}

func newNodes(layout registry.Layout, service string, revisions *application.Cache) *nodes {
	n := &nodes{applications: newApplications(layout, service, revisions), changed: map[*node]bool{}, unread: map[*node]bool{}, providedBy: map[string]bool{}}
	n.rules = session.DirCache[*registry.Rule]{Path: layout.Configurators(service), Root: layout.Dubbo, Parse: parseRule}
	n.providers = session.DirCache[*node]{
		Path: layout.Providers(service), Root: layout.Dubbo, Parse: n.addProvider, Removed: n.removeProvider, IsAlone: n.isAloneAsProvider,
	}
	// Each node's data is watched, since Spring drains one in place.
	n.curator = session.DirCache[*node]{
		Path: layout.CuratorDir(service), Root: layout.Curator, HasData: true, Parse: n.addCuratorNode, Removed: n.remove, IsAlone: n.isAlone,
	}
	return n
}

// isAlone reports whether a change gives a right answer without the rest of its transaction. A node
// that goes may be replaced or get a mark in it, and a primary may come before the old one goes.
func (n *nodes) isAlone(_ string, created bool) bool { return created && !n.hasPrimary }

// isAloneAsProvider adds the end of a node that Dubbo wrote, which uses no transactions.
func (n *nodes) isAloneAsProvider(name string, created bool) bool {
	nd := n.providers.Children[name]
	if created || nd == nil || nd.unreadable {
		return n.isAlone(name, created)
	}
	in := &nd.instances[0]
	return in.Release != "" && !in.Sequenced && in.Marks == "" && !n.hasPrimary
}

func (n *nodes) addProvider(name string) *node {
	nd := &node{name: name, unreadable: true}
	if in, err := format.ParseProvider(name); err == nil {
		nd.instances, nd.unreadable = []registry.Instance{in}, false
		n.applications.AddProvider(&in)
	}
	n.changed[nd] = true
	return nd
}

func (n *nodes) removeProvider(nd *node) {
	if !nd.unreadable {
		n.applications.RemoveProvider(&nd.instances[0])
	}
	n.remove(nd)
}

func (n *nodes) addCuratorNode(string) *node {
	nd := &node{}
	n.unread[nd] = true
	return nd
}

func (n *nodes) remove(nd *node) {
	nd.instances, nd.unreadable = nil, false
	n.changed[nd] = true
	delete(n.unread, nd)
}

// instanceDirs gives the directories of instances whose root is on.
func (n *nodes) instanceDirs() []*session.DirCache[*node] {
	return slices.DeleteFunc([]*session.DirCache[*node]{&n.providers, &n.curator}, func(dir *session.DirCache[*node]) bool { return dir.Path == "" })
}

// refresh brings the nodes up to date. A directory or node that fails keeps what it
// had, and does not keep the others from being read.
func (n *nodes) refresh(ctx context.Context, round session.Round) error {
	failure := n.refreshDirs(ctx, round)
	// One transaction may have changed both formats, and reached the providers only after they were read.
	for tries := 0; tries < 3 && !session.Transient(failure) && n.curator.Exists() && n.providers.HasEvents(); tries++ {
		failure = n.refreshDirs(ctx, session.Round{Session: round.Session, Watcher: round.Watcher})
	}
	if session.Transient(failure) {
		return failure
	}
	n.limitProviderWarmups(ctx, round.Session)
	dataErr := n.curator.RefreshData(ctx, round, nil, n.parseCuratorData)
	return session.FirstError(dataErr, n.applications.refresh(ctx, round), failure)
}

func (n *nodes) refreshDirs(ctx context.Context, round session.Round) (failure error) {
	for _, refresh := range []func(context.Context, session.Round) error{n.rules.Refresh, n.providers.Refresh, n.curator.Refresh} {
		err := refresh(ctx, round)
		if session.Transient(err) {
			return err
		}
		failure = session.FirstError(err, failure)
	}
	return failure
}

// limitProviderWarmups finds out when each new node whose timestamp lies in the
// future was really created. Other nodes cost no request.
func (n *nodes) limitProviderWarmups(ctx context.Context, s *session.Session) {
	var reads errgroup.Group
	reads.SetLimit(session.ReadsAtOnce)
	now := time.Now()
	for nd := range n.changed {
		if nd.registered.IsZero() && len(nd.instances) > 0 && nd.instances[0].Warmup > 0 && nd.instances[0].Started.After(now) {
			reads.Go(func() error {
				got, _ := s.Stat(ctx, n.providers.Path+"/"+nd.name) // without it, the warm-up starts now
				nd.limitWarmup(got.Stat, now)
				return nil
			})
		}
	}
	_ = reads.Wait() // no read returns an error
}

// limitWarmup keeps a timestamp in the future from prolonging a warm-up.
func (nd *node) limitWarmup(stat session.Stat, now time.Time) {
	nd.registered = members.Earlier(nd.registered, now)
	if stat.Ctime > 0 {
		nd.registered = members.Earlier(nd.registered, time.UnixMilli(stat.Ctime))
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

func (n *nodes) parseCuratorData(nd *node, got session.Node, err error) {
	if err == nil {
		nd.instances, err = format.ParseCuratorNode(got.Data)
		nd.limitWarmup(got.Stat, time.Now())
	} else {
		nd.instances, nd.registered = nil, time.Time{}
	}
	nd.unreadable = err != nil && !errors.Is(err, session.ErrNoNode)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.changed[nd] = true
	delete(n.unread, nd)
}

// content returns every instance and every rule, and the number of nodes that
// could not be read. It looks only at the instances that have changed.
func (n *nodes) content() (listed members.Nodes, rules map[string]registry.Rule, unreadable int) {
	rules = make(map[string]registry.Rule, len(n.rules.Children))
	for name, rule := range n.rules.Children {
		if rule == nil {
			unreadable++
		} else {
			rules[name] = *rule
		}
	}
	removed, added := n.applications.TakeChanges()
	for nd := range n.changed {
		removed, nd.listed = append(removed, nd.listed...), nil
		for i := range nd.instances {
			nd.listed = append(nd.listed, &nd.instances[i])
		}
		added = append(added, nd.listed...)
		switch {
		case nd.unreadable && !nd.counted:
			n.unreadable++
		case nd.counted && !nd.unreadable:
			n.unreadable--
		}
		nd.counted = nd.unreadable
	}
	n.changed = map[*node]bool{} // a cleared map would stay as large, and as slow to walk, as the first listing
	for _, in := range added {
		n.providedBy[in.Application] = true
	}
	n.listed = n.listed.Edit(removed, added)
	return n.listed, rules, unreadable + n.unreadable
}

// outdated reports whether instances come from a directory that can no longer be read.
func (n *nodes) outdated() bool {
	return slices.ContainsFunc(n.instanceDirs(), func(dir *session.DirCache[*node]) bool { return !dir.Current() && len(dir.Children) > 0 })
}

// refused reports whether a directory of instances could not be read, or a node
// has never been.
func (n *nodes) refused() bool {
	return len(n.unread) > 0 || n.applications.incomplete() || slices.ContainsFunc(n.instanceDirs(), func(dir *session.DirCache[*node]) bool { return !dir.Current() })
}

// takeRolledBack reports whether a listing has gone back in time since the last call.
func (n *nodes) takeRolledBack() bool {
	providers, curator := n.providers.TakeRolledBack(), n.curator.TakeRolledBack()
	return providers || curator
}

// openDirs lists the directories of instances in which anyone may register. The ACL of
// marks is not that of the registry, so elsewhere a mark must not bring in an address.
func (n *nodes) openDirs(ctx context.Context, s *session.Session) (open []string, err error) {
	for _, dir := range n.instanceDirs() {
		acl, err := s.ACL(ctx, dir.Path)
		if session.Inconclusive(err) {
			return nil, err
		}
		if session.AnyoneMayCreate(acl) {
			open = append(open, dir.Path)
		}
	}
	return open, nil
}

// changedSinceRead reports whether instances may have come or gone since they were listed.
func (n *nodes) changedSinceRead(ctx context.Context, s *session.Session) bool {
	return slices.ContainsFunc(n.instanceDirs(), func(dir *session.DirCache[*node]) bool {
		return len(dir.Children) > 0 && dir.MayHaveChanged(ctx, s) // from an empty one, none can have gone
	})
}
