package coordination

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/zksidecar/zksidecar/session"
)

const (
	// offsetPath has a decimal number that is added to each zxid from which an ID, a fence or a revision is made.
	// Only an ensemble that a Move has led to has the node.
	offsetPath = Root + "/zxid-offset"
	// givenOffsetPath has the highest offset that a Move from this ensemble has given to another.
	givenOffsetPath = Root + "/given-zxid-offset"
	// epochsAhead is how many more leaders the old ensemble may have before its zxids reach the new
	// one's. So IDs repeat not even on a path that was left out of the Move.
	epochsAhead = 1024
	epochBits   = 32
)

// readOffset must follow the write whose zxid it is for, so that the server is current.
func readOffset(ctx context.Context, s *session.Session) (int64, session.Stat, error) {
	return readOffsetAt(ctx, s, offsetPath)
}

func readOffsetAt(ctx context.Context, s *session.Session, path string) (int64, session.Stat, error) {
	node, err := session.Retry(func() (session.Node, error) { return s.Get(ctx, path) })
	if err != nil {
		return 0, node.Stat, ignore(err, session.ErrNoNode)
	}
	offset, err := strconv.ParseUint(string(node.Data), 10, 62)
	if err != nil {
		return 0, node.Stat, fmt.Errorf("%s does not hold the number that `zksidecar move` wrote, so IDs and fences could repeat", path)
	}
	return int64(offset), node.Stat, nil
}

// raiseOffset puts all later IDs and fences of one ensemble above those of another.
func raiseOffset(ctx context.Context, from, to *session.Session) error {
	probe := Root + "/move-" + newUUID()
	if err := ensure(ctx, from, probe, session.Spec{Kind: session.Ephemeral, Parents: session.Persistent}); err != nil {
		return err
	}
	defer deleteIfExists(ctx, from, probe) //nolint:errcheck // it also goes with the session
	if _, err := Latest(ctx, to, to.Stat, probe); err == nil {
		return errors.New("both addresses lead to the same ensemble and chroot")
	}
	now, err := Latest(ctx, from, from.Stat, probe)
	if err != nil {
		return err
	}
	old, _, err := readOffset(ctx, from)
	if err != nil {
		return err
	}
	given, _, err := readOffsetAt(ctx, from, givenOffsetPath)
	if err != nil {
		return err
	}
	present, _, err := readOffset(ctx, to)
	if err != nil {
		return err
	}
	wanted := old + (now.Czxid>>epochBits+epochsAhead)<<epochBits
	if present < given { // an earlier move has led to a third ensemble
		wanted = max(wanted, given+epochsAhead<<epochBits)
	}
	if err := raiseOffsetAt(ctx, from, givenOffsetPath, max(wanted, present)); err != nil {
		return err
	}
	if err := raiseOffsetAt(ctx, to, offsetPath, wanted); err != nil {
		return err
	}
	return changeACL(ctx, to, offsetPath, session.ReadableByAnyone) // whoever may lock anywhere needs it
}

func raiseOffsetAt(ctx context.Context, s *session.Session, path string, wanted int64) error {
	data := []byte(strconv.FormatInt(wanted, 10))
	if err := ensure(ctx, s, path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: data}); err != nil {
		return err
	}
	return retryOnConflict(ctx, func() error {
		offset, stat, err := readOffsetAt(ctx, s, path)
		if err == nil && offset < wanted {
			_, err = s.Set(ctx, path, data, stat.Version)
		}
		return err
	})
}

func changeACL(ctx context.Context, s *session.Session, path string, change func([]session.ACL) []session.ACL) error {
	_, err := session.Retry(func() (struct{}, error) {
		acl, err := s.ACL(ctx, path)
		if err == nil && session.FormatACL(change(acl)) != session.FormatACL(acl) {
			err = s.SetACL(ctx, path, change(acl))
		}
		return struct{}{}, err
	})
	return err
}
