package recent

import (
	"math"
	"math/bits"
	"slices"
	"sort"
	"time"
)

// precision is how many bits of a duration are kept after the first, for an error of at most 3%.
const precision = 4

// bin counts the durations that round to one number of microseconds.
type bin struct {
	Micros uint32 `json:"us"`
	Count  uint32 `json:"n"`
}

// histogram has only the bins that are in use, in order. So an instance with few requests takes little memory.
type histogram []bin

// roundedMicros is the middle of the range that took falls in.
func roundedMicros(took time.Duration) uint32 {
	micros := uint32(min(max(took.Microseconds(), 1), math.MaxUint32))
	dropped := max(bits.Len32(micros)-1-precision, 0)
	return micros>>dropped<<dropped | 1<<dropped>>1
}

func (h *histogram) add(b bin) {
	i := sort.Search(len(*h), func(i int) bool { return (*h)[i].Micros >= b.Micros })
	if i < len(*h) && (*h)[i].Micros == b.Micros {
		(*h)[i].Count += b.Count
		return
	}
	*h = slices.Insert(*h, i, b)
}

func (h histogram) count() (n uint64) {
	for _, b := range h {
		n += uint64(b.Count)
	}
	return n
}

// percentile is the shortest duration that so many percent are within, or 0 if h is empty.
func (h histogram) percentile(percent uint64) time.Duration {
	wanted, seen := h.count()*percent, uint64(0)
	for _, b := range h {
		seen += 100 * uint64(b.Count)
		if seen >= wanted {
			return time.Duration(b.Micros) * time.Microsecond
		}
	}
	return 0
}
