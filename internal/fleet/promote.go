package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// Promote lets a fenced instance of a service become the primary again.
func (r Reader) Promote(ctx context.Context, service string, addr registry.Address) error {
	path := r.Layout.Primary(service)
	for mayBeWritten := false; ; {
		node, err := session.Retry(func() (session.Node, error) { return r.Session.Get(ctx, path) })
		if errors.Is(err, session.ErrNoNode) {
			return fmt.Errorf("%s has had no primary, so none of its instances is fenced", service)
		} else if err != nil {
			return err
		}
		record, err := registry.ParsePrimaryRecord(node.Data)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case !record.IsFenced(addr) && mayBeWritten:
			return nil
		case !record.IsFenced(addr):
			return notFenced(service, addr, record)
		}
		_, err = r.Session.Set(ctx, path, record.WithoutFence(addr).Encode(), node.Version)
		mayBeWritten = mayBeWritten || errors.Is(err, session.ErrInterrupted)
		if !errors.Is(err, session.ErrInterrupted) && !errors.Is(err, session.ErrBadVersion) {
			return err
		}
	}
}

func notFenced(service string, addr registry.Address, record registry.PrimaryRecord) error {
	if len(record.Fenced) == 0 {
		return fmt.Errorf("no instance of %s is fenced", service)
	}
	var fenced []string
	for _, a := range record.Fenced {
		fenced = append(fenced, a.String())
	}
	nearest, _ := spelling.Nearest(addr.String(), fenced)
	return fmt.Errorf("%s at %s is not fenced; the nearest address that is fenced is %s", service, addr, nearest)
}
