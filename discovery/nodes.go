package discovery

import (
	"context"
	"errors"
	"slices"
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
}

type node struct {
	instances  []registry.Instance
	unreadable bool
	// unread says that a Curator node's data has never been read.
	unread bool
	// registered is a time at which the node is known to have existed.
	registered time.Time
}

func newNodes(layout registry.Layout, service string, revisions *application.Cache) *nodes {
	return &nodes{
		providers: session.DirCache[*node]{Path: layout.Providers(service), Root: layout.Dubbo, Parse: parseProvider},
		rules:     session.DirCache[*registry.Rule]{Path: layout.Configurators(service), Root: layout.Dubbo, Parse: parseRule},
		// Each node's data is watched, since Spring drains one in place.
		curator: session.DirCache[*node]{
			Path: layout.CuratorDir(service), Root: layout.Curator, HasData: true, Parse: func(string) *node { return &node{unread: true} },
		},
		applications: newApplications(layout, service, revisions),
	}
}

// instanceDirs gives the directories of instances whose root is on.
func (n *nodes) instanceDirs() []*session.DirCache[*node] {
	return slices.DeleteFunc([]*session.DirCache[*node]{&n.providers, &n.curator}, func(dir *session.DirCache[*node]) bool { return dir.Path == "" })
}

// refresh brings the nodes up to date. A directory or node that fails keeps what it
// had, and does not keep the others from being read.
func (n *nodes) refresh(ctx context.Context, round session.Round) error {
	var failure error
	for _, refresh := range []func(context.Context, session.Round) error{n.rules.Refresh, n.providers.Refresh, n.curator.Refresh} {
		err := refresh(ctx, round)
		if session.Transient(err) {
			return err
		}
		failure = session.FirstError(err, failure)
	}
	n.limitProviderWarmups(ctx, round.Session)
	dataErr := n.curator.RefreshData(ctx, round, nil, (*node).parseCuratorData)
	return session.FirstError(dataErr, n.applications.refresh(ctx, round, n.providers.Children), failure)
}

// limitProviderWarmups finds out when each new node whose timestamp lies in the
// future was really created. Other nodes cost no request.
func (n *nodes) limitProviderWarmups(ctx context.Context, s *session.Session) {
	var reads errgroup.Group
	reads.SetLimit(session.ReadsAtOnce)
	now := time.Now()
	for child, nd := range n.providers.Children {
		if nd.registered.IsZero() && !nd.unreadable && nd.instances[0].Warmup > 0 && nd.instances[0].Started.After(now) {
			reads.Go(func() error {
				got, _ := s.Stat(ctx, n.providers.Path+"/"+child) // without it, the warm-up starts now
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

func parseProvider(child string) *node {
	in, err := format.ParseProvider(child)
	if err != nil {
		return &node{unreadable: true}
	}
	return &node{instances: []registry.Instance{in}}
}

func (nd *node) parseCuratorData(got session.Node, err error) {
	if err != nil {
		*nd = node{unreadable: !errors.Is(err, session.ErrNoNode)}
		return
	}
	instances, err := format.ParseCuratorNode(got.Data)
	*nd = node{instances: instances, unreadable: err != nil, registered: nd.registered}
	nd.limitWarmup(got.Stat, time.Now())
}

// content returns every instance and every rule, and the number of nodes that
// could not be read.
func (n *nodes) content() (instances []registry.Instance, rules map[string]registry.Rule, unreadable int) {
	rules = make(map[string]registry.Rule, len(n.rules.Children))
	for name, rule := range n.rules.Children {
		if rule == nil {
			unreadable++
		} else {
			rules[name] = *rule
		}
	}
	instances = make([]registry.Instance, 0, len(n.providers.Children)+len(n.curator.Children))
	for _, dir := range n.instanceDirs() {
		for _, nd := range dir.Children {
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
	return slices.ContainsFunc(n.instanceDirs(), func(dir *session.DirCache[*node]) bool { return !dir.Current() && len(dir.Children) > 0 })
}

// refused reports whether a directory of instances could not be read, or a node
// has never been.
func (n *nodes) refused() bool {
	for _, nd := range n.curator.Children {
		if nd.unread {
			return true
		}
	}
	return n.applications.incomplete() || slices.ContainsFunc(n.instanceDirs(), func(dir *session.DirCache[*node]) bool { return !dir.Current() })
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
