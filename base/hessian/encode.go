package hessian

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxChunk is the longest chunk of a string or binary, as in Java.
	maxChunk = 0x8000
	// maxKnownClasses limits the search for a class. Each choice of fields counts as another.
	maxKnownClasses = 64
)

// Append appends the values of one message. It writes no references to values, so none may
// contain itself. A message must be written by one call, because its types and classes are numbered.
func Append(dst []byte, values ...Value) []byte {
	e := encoder{out: dst, types: make([]string, 0, 4)}
	e.values(values)
	return e.out
}

// AppendLarge is Append for values that dst is expected to have room for. If it has not, they are
// only measured, and then written once more, so that no large buffer grows by copying. It returns nil
// if that would give more than limit bytes.
func AppendLarge(dst []byte, limit int, values ...Value) []byte {
	e := encoder{out: dst, keepsBuffer: true}
	e.values(values)
	switch size := e.dropped + len(e.out); {
	case size > limit:
		return nil
	case e.dropped > 0:
		return Append(append(make([]byte, 0, size+Reserve), dst...), values...)
	default:
		return e.out
	}
}

// Reserve is how much of its buffer AppendLarge leaves unused.
const Reserve = 1 << 10

type encoder struct {
	out []byte
	// keepsBuffer says to drop and count the output when it nears the capacity of out.
	keepsBuffer bool
	dropped     int

	types        []string
	knownClasses []class // the first ones
	classes      int
}

// dropIfFull comes before about size bytes are added.
func (e *encoder) dropIfFull(size int) {
	if e.keepsBuffer && (e.dropped > 0 || cap(e.out)-len(e.out) < size+Reserve) {
		if e.dropped == 0 {
			e.dropped, e.out = len(e.out), nil // the caller's start must stay
		}
		e.dropped += len(e.out)
		e.out = e.out[:0]
	}
}

func (e *encoder) bytes(b ...byte) { e.out = append(e.out, b...) }

func (e *encoder) wide(tag byte, n uint64) {
	e.out = binary.BigEndian.AppendUint64(append(e.out, tag), n)
}

func (e *encoder) values(values []Value) {
	for _, v := range values {
		e.value(v)
	}
}

func (e *encoder) value(v Value) {
	e.dropIfFull(0)
	switch v := v.(type) {
	case nil:
		e.bytes('N')
	case Bool:
		if v {
			e.bytes('T')
		} else {
			e.bytes('F')
		}
	case Int:
		e.int(int32(v))
	case Long:
		e.wide('L', uint64(v))
	case Double:
		e.wide('D', math.Float64bits(float64(v)))
	case Date:
		e.wide('J', uint64(v))
	case String:
		e.text(string(v))
	case Binary:
		e.binary(v)
	case *List:
		e.begin(v.Type, 'X', 'V')
		e.int(int32(v.Len()))
		for _, item := range v.All {
			e.value(item)
		}
	case *Map:
		e.begin(v.Type, 'H', 'M')
		for _, entry := range v.All {
			e.value(entry.Key)
			e.value(entry.Value)
		}
		e.bytes('Z')
	case *Object:
		e.object(v)
	}
}

func (e *encoder) int(n int32) {
	switch {
	case n >= -0x10 && n <= 0x2f:
		e.bytes(byte(n + 0x90))
	case n >= -0x800 && n <= 0x7ff:
		e.bytes(byte(n>>8+0xc8), byte(n))
	default:
		e.out = binary.BigEndian.AppendUint32(append(e.out, 'I'), uint32(n))
	}
}

// begin starts a list or a map.
func (e *encoder) begin(typeName string, untyped, typed byte) {
	if typeName == "" {
		e.bytes(untyped)
		return
	}
	e.bytes(typed)
	if number := slices.Index(e.types, typeName); number >= 0 {
		e.int(int32(number))
		return
	}
	e.types = append(e.types, typeName)
	e.text(typeName)
}

func (e *encoder) object(o *Object) {
	number := slices.IndexFunc(e.knownClasses, func(c class) bool { return c.name == o.Class && slices.Equal(c.fields, o.Names) })
	if number < 0 {
		number = e.defineClass(class{o.Class, o.Names})
	}
	e.bytes('O')
	e.int(int32(number))
	e.values(o.Values)
}

func (e *encoder) defineClass(c class) (number int) {
	e.bytes('C')
	e.text(c.name)
	e.int(int32(len(c.fields)))
	for _, name := range c.fields {
		e.text(name)
	}
	if e.classes < maxKnownClasses {
		e.knownClasses = append(e.knownClasses, c)
	}
	e.classes++
	return e.classes - 1
}

func (e *encoder) chunkHead(tag byte, length int) {
	e.bytes(tag, byte(length>>8), byte(length))
}

func (e *encoder) binary(data []byte) {
	for ; len(data) > maxChunk; data = data[maxChunk:] {
		e.dropIfFull(maxChunk)
		e.chunkHead('A', maxChunk)
		e.bytes(data[:maxChunk]...)
	}
	e.dropIfFull(len(data))
	e.chunkHead('B', len(data))
	e.bytes(data...)
}

func (e *encoder) text(text string) {
	if len(text) <= maxShortText && isASCII(text) { // as most names are
		e.out = append(append(e.out, byte(len(text))), text...)
		return
	}
	for {
		chunk, units := firstChunk(text)
		text = text[len(chunk):]
		e.dropIfFull(len(chunk))
		switch {
		case text != "":
			e.chunkHead('R', units)
		case units <= maxShortText:
			e.bytes(byte(units))
		default:
			e.chunkHead('S', units)
		}
		if units == len(chunk) {
			e.out = append(e.out, chunk...)
		} else {
			e.units(chunk)
		}
		if text == "" {
			return
		}
	}
}

func (e *encoder) units(text string) {
	for _, r := range text {
		if utf16.RuneLen(r) == 1 {
			e.out = utf8.AppendRune(e.out, r)
			continue
		}
		high, low := utf16.EncodeRune(r)
		e.bytes(0xed, 0x80|byte(high>>6)&0x3f, 0x80|byte(high)&0x3f, 0xed, 0x80|byte(low>>6)&0x3f, 0x80|byte(low)&0x3f)
	}
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// firstChunk returns as much of text as fits a chunk, and its length in UTF-16 units.
func firstChunk(text string) (chunk string, units int) {
	if start := text[:min(len(text), maxChunk)]; isASCII(start) {
		return start, len(start)
	}
	for i, r := range text {
		if units+utf16.RuneLen(r) > maxChunk {
			return text[:i], units
		}
		units += utf16.RuneLen(r)
	}
	return text, units
}
