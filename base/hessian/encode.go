package hessian

import (
	"encoding/binary"
	"math"
	"unicode/utf16"
	"unicode/utf8"
)

// maxChunk is the longest chunk of a string or binary, as in Java.
const maxChunk = 0x8000

// Append appends the values of one message. It writes no references, so no value may
// contain itself. A message with an Object must be written by one call, because its
// classes are numbered.
func Append(dst []byte, values ...Value) []byte {
	e := encoder{out: dst}
	e.values(values)
	return e.out
}

type encoder struct {
	out     []byte
	classes int32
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
		e.int(int32(len(v.Items)))
		e.values(v.Items)
	case *Map:
		e.begin(v.Type, 'H', 'M')
		for _, entry := range v.Entries {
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
	e.text(typeName)
}

// object defines the class anew each time, which the grammar allows.
func (e *encoder) object(o *Object) {
	e.bytes('C')
	e.text(o.Class)
	e.int(int32(len(o.Names)))
	for _, name := range o.Names {
		e.text(name)
	}
	e.bytes('O')
	e.int(e.classes)
	e.classes++
	e.values(o.Values)
}

func (e *encoder) chunkHead(tag byte, length int) { e.bytes(tag, byte(length>>8), byte(length)) }

func (e *encoder) binary(data []byte) {
	for ; len(data) > maxChunk; data = data[maxChunk:] {
		e.chunkHead('A', maxChunk)
		e.bytes(data[:maxChunk]...)
	}
	e.chunkHead('B', len(data))
	e.bytes(data...)
}

func (e *encoder) text(text string) {
	if len(text) <= 0x1f && isASCII(text) { // as most names are
		e.out = append(append(e.out, byte(len(text))), text...)
		return
	}
	for {
		chunk, units := firstChunk(text)
		text = text[len(chunk):]
		switch {
		case text != "":
			e.chunkHead('R', units)
		case units <= 0x1f:
			e.bytes(byte(units))
		default:
			e.chunkHead('S', units)
		}
		for _, r := range chunk {
			if utf16.RuneLen(r) == 1 {
				e.out = utf8.AppendRune(e.out, r)
				continue
			}
			high, low := utf16.EncodeRune(r)
			e.bytes(0xed, 0x80|byte(high>>6)&0x3f, 0x80|byte(high)&0x3f, 0xed, 0x80|byte(low>>6)&0x3f, 0x80|byte(low)&0x3f)
		}
		if text == "" {
			return
		}
	}
}

// firstChunk returns as much of text as fits a chunk, and its length in UTF-16 units.
func firstChunk(text string) (chunk string, units int) {
	for i, r := range text {
		if units+utf16.RuneLen(r) > maxChunk {
			return text[:i], units
		}
		units += utf16.RuneLen(r)
	}
	return text, units
}
