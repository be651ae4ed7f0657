package dubbo

import "testing"

func TestALargePayloadNeedsFreeMemory(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ payload, free, want int }{
		{0, 0, 8 * mib}, {1000, 0, 1000}, {100 * mib, 1000 * mib, 100 * mib}, {100 * mib, 160 * mib, 20 * mib}, {100 * mib, mib, 8 * mib},
	} {
		translator := Translator{FreeMemory: func() int64 { return int64(c.free) }}
		if got := translator.payloadLimit(c.payload); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
