package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// storedRecord is the node of the PrimaryRecord, as a pass has read it.
type storedRecord struct {
	path   string
	record registry.PrimaryRecord
	exists bool
	// version guards the next write, so the node must be read before the directories.
	version int32
}

func (p *pass) readRecord(ctx context.Context) (*storedRecord, error) {
	stored := &storedRecord{path: p.layout.Primary(p.name)}
	// Each new primary changes the record, so this watch also tells an instance that wants no node.
	node, err := p.session.WatchStat(ctx, stored.path, p.watcher)
	if err == nil {
		node, err = p.session.Get(ctx, stored.path)
	}
	if errors.Is(err, session.ErrNoNode) {
		return stored, nil
	}
	if err == nil {
		stored.exists = true
		stored.version = node.Version
		stored.record, err = registry.ParsePrimaryRecord(node.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not known who was the primary: %s: %w", stored.path, err)
	}
	return stored, nil
}

// writeOps gives the step that stores a record, or none if that is stored already.
func (s *storedRecord) writeOps(record registry.PrimaryRecord) []session.Op {
	switch {
	case s == nil || record.Changes == s.record.Changes:
		return nil
	case s.exists:
		return []session.Op{session.SetOp(s.path, record.Encode(), s.version)}
	default:
		return []session.Op{session.CreateOp(s.path, session.Spec{Kind: session.Persistent, Data: record.Encode()})}
	}
}

// judgeFence completes the situation of an exclusive service.
func (p *pass) judgeFence(ctx context.Context, found *situation, stored *storedRecord) error {
	p.mu.Lock()
	server := p.server
	p.mu.Unlock()
	// The old primary's node stays until its checks fail, or until its session has expired.
	s := sight{addr: p.addr, stored: stored.record, server: server, passes: found.exclusive, swapTime: 2 * p.session.Timeout(), now: time.Now()}
	for _, d := range found.dirs {
		s.listed = s.listed || len(d.nodes) > 0
		s.otherListed = s.otherListed || d.otherAddress
	}
	found.addr = p.addr
	found.record, found.fenced = p.fence.judge(s)
	found.replica = server.refuses && s.otherListed
	if primary := found.record.Primary; found.competes && !s.listed && !s.otherListed && primary.IsValid() && primary != p.addr {
		marks, err := p.session.WatchChildren(ctx, p.layout.Marks(p.name), p.watcher)
		if session.Transient(err) {
			return err
		}
		vouching := registry.Mark{Addr: primary, Cause: registry.CauseVouching}.Prefix()
		found.primaryVouched = slices.ContainsFunc(marks.Children, func(child string) bool { return strings.HasPrefix(child, vouching) })
	}
	if !found.fenced && !found.replica {
		return nil
	}
	_, err := p.session.WatchStat(ctx, p.layout.Policy(p.name), p.watcher)
	policy, unreadable := registry.ReadPolicy(ctx, p.session, p.layout, p.name)
	if policy.Failback { // such a service has no data, and so no replicas
		found.fenced, found.replica = false, false
	}
	if session.Transient(err) || session.Transient(unreadable) {
		return session.ErrInterrupted
	}
	return nil
}

// writeRecord comes before our node goes, so that callers know why it did. If ZooKeeper refuses
// the record, the node must go all the same.
func (p *pass) writeRecord(ctx context.Context, stored *storedRecord) error {
	ops := stored.writeOps(p.record)
	if len(ops) == 0 {
		return nil
	}
	if _, err := p.session.MultiCreate(ctx, ops); session.Transient(err) {
		return err
	}
	return nil
}
