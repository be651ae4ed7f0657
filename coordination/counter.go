package coordination

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zksidecar/zksidecar/session"
)

// ErrOverflow means that a sum does not fit the counter, which is left as it was.
var ErrOverflow = errors.New("the counter would overflow")

// Counter is Curator's DistributedAtomicLong or DistributedAtomicInteger. One
// that is missing or empty counts as 0.
type Counter struct {
	Path string
	// Narrow gives a new counter 32 bits. One that exists keeps its width, because
	// Java would misread the other.
	Narrow bool
}

// Get reads the value.
func (c Counter) Get(ctx context.Context, s *session.Session) (int64, error) {
	node, err := c.read(ctx, s)
	return decodeCount(node.Data), ignore(err, session.ErrNoNode)
}

// Add adds delta and returns the sum. After ErrUnknownOutcome it was added once
// or not at all, and after any other error not at all.
func (c Counter) Add(ctx context.Context, s *session.Session, delta int64) (sum int64, err error) {
	err = retryOnConflict(ctx, func() error {
		node, err := c.read(ctx, s)
		missing := errors.Is(err, session.ErrNoNode)
		if err != nil && !missing {
			return err
		}
		narrow := len(node.Data) == 4 || (len(node.Data) == 0 && c.Narrow)
		sum, err = addCount(decodeCount(node.Data), delta, narrow)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
		if missing {
			zero := session.Spec{Kind: session.Persistent, Data: encodeCount(0, narrow), Parents: session.Persistent}
			if err := ensure(ctx, s, c.Path, zero); err != nil {
				return err
			}
			return session.ErrBadVersion // someone else may have made it, so read again
		}
		_, err = applyOnce(ctx, s, c.Path, session.SetOp(c.Path, encodeCount(sum, narrow), node.Version))
		return err
	})
	return sum, err
}

func (c Counter) read(ctx context.Context, s *session.Session) (session.Node, error) {
	node, err := Latest(ctx, s, s.Get, c.Path)
	if err != nil {
		return node, err
	}
	return node, checkData(c.Path, node, useCounter)
}

func addCount(value, delta int64, narrow bool) (int64, error) {
	sum, bits := value+delta, 64
	if narrow {
		bits = 32
	}
	if (sum < value) != (delta < 0) || (narrow && sum != int64(int32(sum))) {
		return 0, fmt.Errorf("%w: %d%+d does not fit in %d bits", ErrOverflow, value, delta, bits)
	}
	return sum, nil
}

func decodeCount(data []byte) int64 {
	switch len(data) {
	case 4:
		return int64(int32(binary.BigEndian.Uint32(data)))
	case 8:
		return int64(binary.BigEndian.Uint64(data))
	default:
		return 0
	}
}

func encodeCount(value int64, narrow bool) []byte {
	if narrow {
		return binary.BigEndian.AppendUint32(nil, uint32(value))
	}
	return binary.BigEndian.AppendUint64(nil, uint64(value))
}
