package coordination

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	pathpkg "path"
	"time"

	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/session"
)

const receiptPrefix = "_receipt_"

// applyOnce applies ops at most once, and returns the zxid that they got if one is a SetOp.
//
// Reading a node after a lost reply cannot tell our write from an equal one by
// someone else. So the same transaction leaves an ephemeral receipt in dir. Only
// if the session goes too, and the receipt with it, is the outcome unknown.
func applyOnce(ctx context.Context, s *session.Session, dir string, ops ...session.Op) (zxid int64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	// From here on, leaving early would lose the outcome and leave the receipt.
	ctx = context.WithoutCancel(ctx)
	receipt := pathpkg.Join(dir, receiptPrefix+newUUID())
	interrupted := false
	stat, err := session.Retry(func() (session.Stat, error) {
		stat, err := s.Multi(ctx, session.CreateOp(receipt, session.Spec{Kind: session.Ephemeral}), ops...)
		interrupted = interrupted || session.Transient(err)
		return stat, err
	})
	if err != nil && interrupted {
		found, readErr := Latest(ctx, s, s.Stat, receipt)
		if ignore(readErr, session.ErrNoNode) != nil {
			return 0, unknownOutcome(readErr)
		}
		if readErr == nil {
			stat, err = found.Stat, nil
		}
	}
	if err != nil {
		return 0, err
	}
	_ = deleteIfExists(ctx, s, receipt) // the change is made, and at worst the receipt goes with the session
	return stat.Mzxid, nil
}

// unknownOutcome does not wrap its cause, which a caller might take as a reason
// to try again.
func unknownOutcome(cause error) error {
	if errors.Is(cause, session.ErrLost) {
		cause = session.ErrLost
	}
	return fmt.Errorf("%w (%s)", ErrUnknownOutcome, cause.Error())
}

// retryOnConflict repeats a read and a versioned write until no other write happens between them.
func retryOnConflict(ctx context.Context, attempt func() error) error {
	const longestPause = 100 * time.Millisecond
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := attempt()
		if !errors.Is(err, session.ErrBadVersion) && !errors.Is(err, session.ErrNoNode) && !errors.Is(err, session.ErrNodeExists) {
			return err
		}
		if !wait.Sleep(ctx, rand.N(pause)) {
			return context.Cause(ctx)
		}
	}
}
