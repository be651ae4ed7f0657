//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

// randomValues makes values that cross the bounds of each of Hessian's compact forms and chunks.
type randomValues struct{ *rand.Rand }

func (r randomValues) long() int64 { return int64(r.Uint64()) >> r.IntN(64) }

func (r randomValues) length() int {
	if r.IntN(12) == 0 {
		return []int{1023, 32767, 65535}[r.IntN(3)] + r.IntN(3)
	}
	return r.IntN(40)
}

func (r randomValues) text() string {
	alphabet := []rune("a\x00\"\\\n\u007féЖ订\uffff😀𠀀")[:1+r.IntN(12)]
	text := make([]rune, r.length())
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

func (r randomValues) bytes() []byte {
	data := make([]byte, r.length())
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return data
}

// double is written as the sidecar writes it.
func (r randomValues) double(anySize bool) json.Number {
	f := float64(r.long()%1e7) / []float64{1, 10, 1000}[r.IntN(3)]
	if anySize && r.IntN(2) == 0 {
		f = r.NormFloat64() * math.Pow10(r.IntN(600)-300)
	}
	switch size := math.Abs(f); {
	case size >= 1e21, size < 1e-6 && f != 0:
		return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
	case f == math.Trunc(f):
		return json.Number(strconv.FormatFloat(f, 'f', 1, 64))
	default:
		return json.Number(strconv.FormatFloat(f, 'f', -1, 64))
	}
}

// tree is for a parameter of type Object.
func (r randomValues) tree(depth int) any {
	list, object := []any{}, map[string]any{}
	switch kind := r.IntN(5 + 3*min(depth, 1)); kind {
	case 0, 1, 2, 3, 4:
		return []any{nil, r.IntN(2) == 0, r.long(), r.double(false), r.text()}[kind]
	case 5:
		for range r.IntN(10) {
			list = append(list, r.tree(depth-1))
		}
		return list
	default:
		for range r.IntN(4) {
			object[r.text()] = r.tree(depth - 1)
		}
		return object
	}
}

func (r randomValues) order() map[string]any {
	lines := []any{}
	for range r.IntN(20) {
		lines = append(lines, map[string]any{"item": strings.Repeat("é", r.IntN(40)), "count": int16(r.long()), "weight": r.double(true)})
	}
	return map[string]any{
		"id": r.long(), "customer": r.text(), "lines": lines, "counters": map[string]int64{"a": r.long()},
		"total":  fmt.Sprintf("%d.%d0", r.long()|1, r.Uint64()),
		"serial": new(big.Int).Lsh(big.NewInt(r.long()), r.UintN(200)).String(),
		"placed": r.long() % 1e13 / 60_000 * []int64{60_000, 59_999}[r.IntN(2)], "signature": r.bytes(),
	}
}

// checkRoundTrips has Java's own Hessian read what ours writes, and write what ours reads.
func checkRoundTrips(t *testing.T, c jsonCaller, defined bool) {
	r := randomValues{rand.New(rand.NewPCG(16, 1))}
	for i := 0; i < 60 && !t.Failed(); i++ {
		values := map[string]any{"echo": r.tree(3)}
		if defined { // an order's large numbers need the types of its fields
			values["save"] = r.order()
		}
		for method, value := range values {
			text, err := json.Marshal(value)
			must(t, err)
			types := map[string]string{"echo": "java.lang.Object", "save": orderType}[method]
			c.check(t, jsonCase{method: method, arguments: "[" + string(text) + "]", types: types, want: string(text)})
		}
	}
}
