package hessian

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// These are the forms that Java writes and Append does not.
func TestDecodeCompactForms(t *testing.T) {
	for data, want := range map[string]Value{
		"\x80": Int(-16), "\xc7\x00": Int(-256), "\xd0\x00\x00": Int(-262144), "\xd7\xff\xff": Int(262143),
		"\xd8": Long(-8), "\xf8\x2a": Long(42), "\x38\x00\x00": Long(-262144), "Y\xff\xff\xff\xfe": Long(-2),
		"\x5b": Double(0), "\x5c": Double(1), "\x5d\x80": Double(-128), "\x5e\x7f\xff": Double(32767), "\x5f\x00\x00\x2f\xda": Double(12.25),
		"K\x00\xe3\x83\x8f":                     Date(894621060000),
		"\x30\x02hi":                            String("hi"),
		"R\x00\x01\xed\xa0\xbd\x01\xed\xb8\x80": String("😀"),
		"\x01\xed\xa0\xbd":                      String("\ufffd"),
		"\x22ab":                                Binary("ab"),
		"A\x00\x01a\x34\x01b":                   Binary("ab"),
		"W\x91Z":                                &List{Items: []Value{Int(1)}},
		"\x7a\x71\x01t\x91U\x90Z":               &List{Items: []Value{&List{Type: "t", Items: []Value{Int(1)}}, &List{Type: "t"}}},
		"C\x01c\x91\x01f\x60T":                  &Object{Class: "c", Names: []string{"f"}, Values: []Value{Bool(true)}},
	} {
		if got, err := NewDecoder([]byte(data)).Decode(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %#v, %v; want %#v", data, got, err, want)
		}
	}
}

func TestAValueMayContainItself(t *testing.T) {
	got, err := NewDecoder([]byte("H\x04selfQ\x90Z")).Decode()
	if err != nil || Field(got, "self") != got {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct {
		data string
		want error
	}{
		"the deepest":     {strings.Repeat("\x79", MaxDepth) + "N", nil},
		"too deep":        {strings.Repeat("\x79", MaxDepth+1) + "N", ErrTooDeep},
		"too many":        {"W" + strings.Repeat("N", MaxValues) + "Z", ErrTooMany},
		"a false length":  {"XI\x7f\xff\xff\xff", errCutShort},
		"a false class":   {"C\x01cI\x7f\xff\xff\xff", errCutShort},
		"a map never met": {"H\x91", errCutShort},
	} {
		if _, err := NewDecoder([]byte(c.data)).Decode(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func randomValue(r *rand.Rand, depth int) Value {
	var items []Value
	for range r.IntN(4) * min(depth, 1) {
		items = append(items, randomValue(r, depth-1))
	}
	number := int64(r.Uint64()) >> r.IntN(64)
	text := strings.Repeat([]string{"a", "é", "订", "😀", "x😀"}[r.IntN(5)], []int{0, 1, 16, 32, 33, 1024, 3, 5, 7, 16385}[r.IntN(10)])
	choices := []Value{
		nil, Bool(number < 0), Int(number), Long(number), Double(r.NormFloat64()), Date(number), String(text), Binary(text),
		&List{Items: items}, &List{Type: "[object", Items: items},
		&Object{Class: "c", Names: []string{"a", "b"}, Values: append(items, nil, nil)[:2]},
		&Map{Type: "m", Entries: []Entry{{String("k"), &List{Items: items}}}},
	}
	return choices[r.IntN(len(choices))]
}

func TestRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		want := randomValue(r, 3)
		data := Append(nil, want)
		if got, err := NewDecoder(data).Decode(); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%.200q does not come back: %v", data, err)
		}
		start := append(make([]byte, 0, 2+r.IntN(2*(len(data)+Reserve))), "ab"[:r.IntN(3)]...)
		size := len(start) + len(data)
		if !bytes.Equal(AppendLarge(start, size, want), append(bytes.Clone(start), data...)) || AppendLarge(start, size-1, want) != nil {
			t.Fatalf("%.200q is written differently with room for %d bytes", data, cap(start))
		}
		if _, err := NewDecoder(data[:r.IntN(len(data))]).Decode(); err == nil {
			t.Fatalf("a part of %.200q is accepted", data)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"H\x04selfQ\x90Z", "C\x01c\x91\x01f\x60T", "\x7a\x71\x01t\x91U\x90Z", "R\x00\x01a\x01b", "A\x00\x01a\x21b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := NewDecoder(data).Decode()
		if err != nil || bytes.Contains(data, []byte("Q")) { // Append takes no cycles
			return
		}
		written := Append(nil, v)
		if again, err := NewDecoder(written).Decode(); err != nil || !bytes.Equal(Append(nil, again), written) {
			t.Errorf("%q does not come back: %v", written, err)
		}
	})
}
