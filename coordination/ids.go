package coordination

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/zksidecar/zksidecar/session"
)

// MaxIDs is the most that one call of NextIDs gives.
const MaxIDs = 100_000

// idsPerWrite is part of the format: with a lower value IDs would go back.
const idsPerWrite = 1024

// NextIDs returns count IDs in rising order, each greater than any that was
// returned before the call. They have gaps.
//
// Each write to path reserves the block of IDs that its zxid numbers, after any offset.
// So callers never conflict, a lost reply only wastes a block, and not even deleting the
// node brings an ID back.
func NextIDs(ctx context.Context, s *session.Session, path string, count int) ([]int64, error) {
	if count < 1 || count > MaxIDs {
		return nil, fmt.Errorf("the count must be from 1 to %d", MaxIDs)
	}
	ids := make([]int64, 0, count)
	var offset int64
	err := retryOnConflict(ctx, func() error {
		if err := claim(ctx, s, path, idMark); err != nil {
			return err
		}
		for len(ids) < count {
			node, err := session.Retry(func() (session.Node, error) { return s.Set(ctx, path, []byte(idMark), session.AnyVersion) })
			if err != nil {
				return err
			}
			if len(ids) == 0 {
				offset, _, err = readOffset(ctx, s)
				if err != nil {
					return err
				}
			}
			block := node.Mzxid + offset
			if block > math.MaxInt64/idsPerWrite {
				return errors.New("the ensemble has had too many leaders for its zxids to make 64-bit IDs")
			}
			for i := range min(idsPerWrite, count-len(ids)) {
				ids = append(ids, block*idsPerWrite+int64(i))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}
