package coordination

import (
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The worst that a cut-off follower can do is to confirm a renewal and never
// report it, so that the leader counts from the one before.
func TestValidityEndsBeforeTheSessionCanExpire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		timeout := time.Duration(rapid.IntRange(400, 60_000).Draw(t, "timeout")) * time.Millisecond
		sent := time.Now()
		reported := sent.Add(-timeout / 3)
		validity := newValidity(timeout, sent)
		for _, delay := range rapid.SliceOf(rapid.Int64Range(0, int64(timeout))).Draw(t, "delays") {
			if !validity.stopAt().Before(validity.killAt()) || !validity.killAt().Before(reported.Add(timeout)) {
				t.Fatalf("stop %v, kill %v, expiry %v", validity.stopAt(), validity.killAt(), reported.Add(timeout))
			}
			before := validity.stopAt()
			reported, sent = sent, sent.Add(validity.pause()+time.Duration(delay))
			validity.renew(sent)
			if validity.stopAt().Sub(before) < validity.pause() {
				t.Fatalf("a renewal gained %v, less than the pause until the next", validity.stopAt().Sub(before))
			}
		}
	})
}

func TestSumsAreExactOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		narrow, delta := rapid.Bool().Draw(t, "narrow"), rapid.Int64().Draw(t, "delta")
		value := decodeCount(encodeCount(rapid.Int64().Draw(t, "value"), narrow))
		want := new(big.Int).Add(big.NewInt(value), big.NewInt(delta))
		fits := want.IsInt64() && decodeCount(encodeCount(want.Int64(), narrow)) == want.Int64()
		if sum, err := addCount(value, delta, narrow); fits != (err == nil) || (fits && sum != want.Int64()) {
			t.Fatalf("%d%+d gave %d, %v", value, delta, sum, err)
		}
	})
}
