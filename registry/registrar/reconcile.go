package registrar

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// pass is one comparison of ZooKeeper with the desired state: it reads, decides and writes.
type pass struct {
	*Registrar
	session *session.Session
	watcher *session.Watcher
	// want is the desired registration, after operators' rules. It is nil if we yield to a rival.
	want *registry.Registration
	// detail is for our mark.
	detail string
	// cleaned holds directory.cleaned by path. The passes of one session share it.
	cleaned map[string]bool

	plan
	// curatorBlocked says that the Curator node is left out; see format.ErrDubboApplication.
	curatorBlocked bool
	own            []string // the paths of our nodes
	// deleted says that the pass removed a node, or may have.
	deleted bool
	err     error
}

func (r *Registrar) reconcile(ctx context.Context, round session.Round, desired *desired, last *pass) *pass {
	p := &pass{Registrar: r, session: round.Session, watcher: round.Watcher, cleaned: last.cleaned, detail: r.Detail()}
	if last.session != p.session {
		p.cleaned = map[string]bool{}
	}
	ruled, err := r.rules.apply(ctx, round, desired.registration)
	// An unread rule must not keep a failed service listed.
	if err != nil && (desired.cause == "" || session.Transient(err)) {
		p.err = err
		return p
	}
	p.want, p.cause = wanted(desired, ruled, r.rules.override)
	if round.Periodic && last.session == p.session && p.cause == last.cause && p.detail == last.detail && reflect.DeepEqual(p.want, last.want) && last.stillHolds(ctx) {
		p.own = last.own
		return p
	}
	for range claimTries {
		p.err = p.repair(ctx, desired, ruled)
		if !p.claims || !lostRace(p.err) {
			break
		}
	}
	return p
}

// wanted gives the registration and the mark that follow from the desired state, where
// ruled is its registration after operators' rules.
func wanted(desired *desired, ruled *registry.Registration, override AppliedRule) (*registry.Registration, registry.Cause) {
	switch {
	case desired.cause == registry.CauseFailed && override.Disabled, desired.cause == "" && len(ruled.Service.Formats) == 0:
		return nil, registry.CauseDisabled
	case desired.cause == "" && ruled.Service.Exclusive && override.Disabled:
		return nil, registry.CauseDisabled // a disabled node would keep the standbys out
	case desired.cause != "":
		return nil, desired.cause
	case desired.external:
		return ruled, registry.CauseVouching
	default:
		return ruled, ""
	}
}

// stillHolds reports whether all is as the pass left it, without the cost of a listing.
func (p *pass) stillHolds(ctx context.Context) bool {
	if p.err != nil || p.deletesOther || p.conflict || p.notAlone || p.curatorBlocked {
		return false
	}
	for _, node := range p.own {
		if _, err := p.session.WatchData(ctx, node, p.watcher); err != nil {
			return false
		}
	}
	return p.markWriter.unchanged(ctx, p.watcher, p.cause != "")
}

// repair reads what is there, decides, and carries the plan out.
func (p *pass) repair(ctx context.Context, desired *desired, ruled *registry.Registration) error {
	p.own = nil
	// A create whose reply was lost may be on its way through another server.
	if err := p.session.Sync(ctx); err != nil {
		return err
	}
	if _, err := p.markWriter.prepare(ctx, p.session, p.watcher); err != nil {
		return err
	}
	exclusive := p.want != nil && p.want.Service.Exclusive
	found := situation{
		cause:          p.cause,
		exclusive:      exclusive,
		external:       desired.external,
		competes:       exclusive || (p.want != nil && desired.external),
		succeeds:       p.succeeds,
		succeedsHolder: p.succeedsHolder,
	}
	var (
		guard guard
		err   error
	)
	if found.competes {
		guard, err = readGuard(ctx, p.session, p.layout, p.name)
		if err != nil {
			return err
		}
	}
	var stored *storedRecord
	if desired.service.Exclusive {
		stored, err = p.readRecord(ctx)
		if err != nil && (found.competes || session.Transient(err)) {
			return err
		}
	}
	// One root that refuses does not stop the other, unless it may hide a rival.
	var unread error
	found.dirs, unread = p.readDirs(ctx, found.competes || stored != nil)
	if unread != nil && found.competes {
		return unread
	}
	found.marks, err = p.markWriter.read(ctx, p.markData(desired.service, ruled))
	if err != nil {
		return err
	}
	if stored != nil {
		if err := p.judgeFence(ctx, &found, stored); err != nil {
			return err
		}
	}
	p.plan = decide(found)
	p.markWriter.own = p.marks.keep
	if p.role != "" {
		p.want = nil
	}
	if p.claims {
		err = p.claim(ctx, guard, stored.writeOps(p.record))
	} else {
		err = p.writeRecord(ctx, stored)
	}
	if err == nil {
		err = p.carryOut(ctx, unread)
	}
	if err == nil && len(p.own) == 0 && p.cause != registry.CauseStop {
		p.keepName(ctx, desired.service)
	}
	return err
}

// wantedDirs includes the formats that are not wanted, which may hold old nodes.
func (r *Registrar) wantedDirs(want *registry.Registration) (dirs []directory) {
	for _, f := range format.NodeFormats() {
		d := directory{format: f.Name(), path: f.Dir(r.layout, r.name)}
		if d.path == "" {
			continue
		}
		if want != nil && slices.Contains(want.Service.Formats, d.format) {
			marked := *want
			marked.Service.Container = r.InContainer
			marked.Service.ByApplication = r.byApplication != nil && r.byApplication.Serves(want.Service)
			if !want.Service.Exclusive {
				// Without this, no caller holds the instance or keeps it as a last resort.
				marked.Service.Marks = r.markWriter.id
			}
			d.prefix, d.spec = f.Node(marked, r.addr)
		}
		dirs = append(dirs, d)
	}
	return dirs
}

// markData is what our mark is to hold. last is the service's last registration, if any.
func (p *pass) markData(service registry.Service, last *registry.Registration) (data registry.MarkData) {
	for _, d := range p.wantedDirs(last) {
		data.Dirs = append(data.Dirs, d.path)
		// Callers take their last resort from Listed.
		if d.prefix != "" && p.cause == registry.CauseFailed && !last.Service.Exclusive {
			data.Listed = append(data.Listed, d.path)
		}
	}
	data.Detail = p.detail
	data.Instance, _ = format.InstanceOf(*cmp.Or(last, &registry.Registration{Service: service}), p.addr) // we wrote it
	return data
}

// keepUndeleted completes own after a pass that failed part-way. Of the nodes that
// we had before, each counts until ZooKeeper says that it has gone.
func (p *pass) keepUndeleted(ctx context.Context, before []string) {
	if p.err == nil {
		return
	}
	for _, node := range before {
		if slices.Contains(p.own, node) {
			continue
		}
		if !session.Transient(p.err) {
			if _, err := p.session.Stat(ctx, node); errors.Is(err, session.ErrNoNode) {
				continue
			}
		}
		p.own = append(p.own, node)
	}
}

// followByApplication ends a pass. If that failed to write a node, the registration by
// application stays as it is.
func (p *pass) followByApplication(ctx context.Context) {
	if p.byApplication == nil || session.Transient(p.err) {
		return
	}
	var listed *registry.Registration
	if nodeIn(p.layout.Providers(p.name), p.own) != "" {
		listed = p.want
	}
	if listed != nil || p.err == nil || p.cause != "" {
		p.err = cmp.Or(p.err, p.byApplication.Follow(ctx, p.session, listed))
	}
}
