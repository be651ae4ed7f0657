package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// replace takes a dead sidecar's service at our address out of the registry. The mark comes
// first, so no caller sees the nodes go without it.
func (o *occupant) replace(ctx context.Context, s *session.Session, service string) error {
	var (
		data     registry.MarkData
		obsolete []string
		failure  error
	)
	note := func(err error) {
		if !errors.Is(err, session.ErrNoNode) {
			failure = session.FirstError(failure, err)
		}
	}
	collect := func(dir string, isAtAddress func(child string) bool) {
		listing, err := s.Children(ctx, dir)
		note(err)
		for _, child := range listing.Children {
			if isAtAddress(child) {
				obsolete = append(obsolete, dir+"/"+child)
			}
		}
	}
	for _, f := range format.NodeFormats() {
		if dir := f.Dir(o.layout, service); dir != "" {
			data.Dirs = append(data.Dirs, dir)
			collect(dir, func(child string) bool { return f.IsNodeFor(child, o.addr) })
		}
	}
	if o.layout.Applications() != "" {
		collect(o.layout.OwnApplicationDir(service), func(child string) bool { return child == o.addr.String() })
	}
	marks := o.layout.Marks(service)
	collect(marks, func(child string) bool { return strings.HasPrefix(child, o.addr.String()+",") })

	encoded, _ := json.Marshal(data) // strings cannot fail
	prefix := registry.Mark{Addr: o.addr, Cause: registry.CauseReplaced}.Prefix()
	mark, err := s.Create(ctx, marks+"/"+prefix, session.Spec{Kind: session.Ephemeral, Sequential: true, Data: encoded})
	if err == nil {
		// If this fails, the mark goes with the session.
		time.AfterFunc(keepReplacedMark, func() { _ = s.Delete(context.Background(), mark, session.AnyVersion) })
	}
	note(err)
	for _, node := range obsolete {
		note(s.Delete(ctx, node, session.AnyVersion))
	}
	if failure == nil {
		o.log.Info("took an earlier service at this address out of the registry, because its sidecar has gone", "address", o.addr, "earlier", service)
	}
	return failure
}

// replaceDead removes the services that only sidecars which did not answer had at the address. A
// predecessor's node of one of our own services is left to the Registrar, which leaves no gap.
func (o *occupant) replaceDead(ctx context.Context, s *session.Session) error {
	alive, dead := o.ownServices(), map[string]session.Node{}
	var gone []string
	for name := range o.others.Children {
		if name == o.name {
			continue
		}
		node, err := s.Get(ctx, o.others.Path+"/"+name)
		if errors.Is(err, session.ErrNoNode) {
			continue
		} else if err != nil {
			return err
		}
		var data occupantData
		_ = json.Unmarshal(node.Data, &data) // one that cannot be read names no service
		if node.Mzxid > o.joined || livesBesideUs(name) {
			alive = append(alive, data.Services...)
		} else {
			dead[name] = node
			gone = append(gone, data.Services...)
		}
	}
	var failure error
	for _, service := range slices.Compact(slices.Sorted(slices.Values(gone))) {
		if !slices.Contains(alive, service) {
			failure = session.FirstError(failure, o.replace(ctx, s, service))
		}
	}
	if session.Inconclusive(failure) {
		return failure
	}
	for name, node := range dead {
		_ = s.Delete(ctx, o.others.Path+"/"+name, node.Version) // if this fails, it is alive or is judged again
	}
	return failure
}
