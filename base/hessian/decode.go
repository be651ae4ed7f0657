package hessian

import (
	"errors"
	"fmt"
	"math"
)

// The limits of one Decoder. A value can take a single byte, so the size of the input
// alone would not bound the memory well.
const (
	MaxDepth  = 128
	MaxValues = 2_000_000
)

// The errors for input that is past a limit.
var (
	ErrTooDeep = fmt.Errorf("values are nested more than %d deep", MaxDepth)
	ErrTooMany = fmt.Errorf("there are more than %d values", MaxValues)
)

var errCutShort = errors.New("the Hessian data is cut short")

// Decoder reads the values of one message. Later ones may refer to earlier ones.
type Decoder struct {
	data []byte // what has not been read
	// err is the first failure. After it all reads give zero, so that callers need not check each.
	err           error
	depth, values int

	// These are what the message can refer to by number.
	containers []Value
	types      []string
	classes    []Object // without Values
}

// NewDecoder returns a decoder whose values share no memory with data.
func NewDecoder(data []byte) *Decoder { return &Decoder{data: data} }

// Decode reads the next value. Its errors quote none of the text in the data.
func (d *Decoder) Decode() (Value, error) {
	v := d.value()
	if d.err != nil {
		return nil, d.err
	}
	return v, nil
}

func (d *Decoder) fail(err error) {
	if d.err == nil {
		d.err, d.data = err, nil
	}
}

func (d *Decoder) take(n int) []byte {
	if n > len(d.data) {
		d.fail(errCutShort)
		return nil
	}
	taken := d.data[:n]
	d.data = d.data[n:]
	return taken
}

// unsigned reads a big-endian number of n bytes.
func (d *Decoder) unsigned(n int) (number int64) {
	for _, b := range d.take(n) {
		number = number<<8 | int64(b)
	}
	return number
}

func (d *Decoder) tag() byte { return byte(d.unsigned(1)) }

func (d *Decoder) countValue() {
	d.values++
	if d.values > MaxValues {
		d.fail(ErrTooMany)
	}
}

func (d *Decoder) value() Value {
	d.countValue()
	tag := d.tag()
	for ; tag == 'C'; tag = d.tag() {
		d.defineClass()
	}
	switch {
	case d.err != nil, tag == 'N':
		return nil
	case tag == 'T', tag == 'F':
		return Bool(tag == 'T')
	case isString(tag):
		return String(d.text(tag))
	case isBinary(tag):
		return d.binary(tag)
	case isInt(tag):
		return Int(d.int(tag))
	case tag >= 0xd8, tag >= 0x38 && tag <= 0x3f, tag == 'Y', tag == 'L':
		return Long(d.long(tag))
	case tag >= 0x5b && tag <= 0x5f, tag == 'D':
		return Double(d.double(tag))
	case tag == 'J':
		return Date(d.unsigned(8))
	case tag == 'K':
		return Date(int64(int32(d.unsigned(4))) * 60_000)
	case tag == 'Q':
		return lookUp(d, d.containers, d.count())
	default:
		return d.container(tag)
	}
}

func isInt(tag byte) bool { return tag >= 0x80 && tag <= 0xd7 || tag == 'I' }

func (d *Decoder) int(tag byte) int64 {
	switch high := int64(tag); {
	case tag == 'I':
		return int64(int32(d.unsigned(4)))
	case tag <= 0xbf:
		return high - 0x90
	case tag <= 0xcf:
		return (high-0xc8)<<8 | d.unsigned(1)
	default:
		return (high-0xd4)<<16 | d.unsigned(2)
	}
}

func (d *Decoder) long(tag byte) int64 {
	switch high := int64(tag); {
	case tag == 'L':
		return d.unsigned(8)
	case tag == 'Y':
		return int64(int32(d.unsigned(4)))
	case tag >= 0xf0:
		return (high-0xf8)<<8 | d.unsigned(1)
	case tag >= 0xd8:
		return high - 0xe0
	default:
		return (high-0x3c)<<16 | d.unsigned(2)
	}
}

func (d *Decoder) double(tag byte) float64 {
	switch tag {
	case 0x5b:
		return 0
	case 0x5c:
		return 1
	case 0x5d:
		return float64(int8(d.unsigned(1)))
	case 0x5e:
		return float64(int16(d.unsigned(2)))
	case 0x5f:
		// The grammar says a 32-bit float. Java writes thousandths, when this product gives the number back.
		return 0.001 * float64(int32(d.unsigned(4)))
	default:
		return math.Float64frombits(uint64(d.unsigned(8)))
	}
}

// count reads a length, or the number of something earlier.
func (d *Decoder) count() int {
	if tag := d.tag(); isInt(tag) {
		if n := d.int(tag); n >= 0 {
			return int(n)
		}
	}
	d.fail(errors.New("the Hessian data has a bad length or reference"))
	return 0
}

func lookUp[T any](d *Decoder, earlier []T, number int) (found T) {
	if number >= len(earlier) {
		d.fail(errors.New("the Hessian data refers to something that it has not defined"))
		return found
	}
	return earlier[number]
}
