package hessian

import (
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

// Strings and binaries come in chunks, each with its length. That of a string counts
// UTF-16 units, and each unit is encoded as if it were a character of UTF-8.

var errBadText = errors.New("the Hessian data has a malformed string")

func isString(tag byte) bool {
	return tag <= 0x1f || tag >= 0x30 && tag <= 0x33 || tag == 'R' || tag == 'S'
}

func isBinary(tag byte) bool {
	return tag >= 0x20 && tag <= 0x2f || tag >= 0x34 && tag <= 0x37 || tag == 'A' || tag == 'B'
}

// chunkLength reads the length that follows a tag of either kind.
func (d *Decoder) chunkLength(tag byte) int {
	switch {
	case tag <= 0x1f:
		return int(tag)
	case tag <= 0x2f:
		return int(tag - 0x20)
	case tag <= 0x37:
		return int(tag&3)<<8 | int(d.unsigned(1))
	default:
		return int(d.unsigned(2))
	}
}

func (d *Decoder) binary(tag byte) Binary {
	data := Binary{}
	for ; isBinary(tag); tag = d.tag() {
		data = append(data, d.take(d.chunkLength(tag))...)
		if tag != 'A' {
			return data
		}
	}
	d.fail(errors.New("the Hessian data has a malformed binary"))
	return nil
}

// text gives U+FFFD for half a surrogate pair, which Java's strings allow.
func (d *Decoder) text(tag byte) string {
	var units []uint16
	for ; isString(tag) && d.err == nil; tag = d.tag() {
		length, last := d.chunkLength(tag), tag != 'R'
		if last && units == nil && length <= len(d.data) && isASCII(d.data[:length]) {
			return string(d.take(length))
		}
		for ; length > 0 && d.err == nil; length-- {
			units = append(units, d.unit())
		}
		if last {
			return string(utf16.Decode(units))
		}
	}
	d.fail(errBadText)
	return ""
}

func isASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func (d *Decoder) unit() uint16 {
	switch first := uint16(d.tag()); {
	case first < 0x80:
		return first
	case first&0xe0 == 0xc0:
		return first&0x1f<<6 | uint16(d.tag()&0x3f)
	case first&0xf0 == 0xe0:
		return first&0x0f<<12 | uint16(d.tag()&0x3f)<<6 | uint16(d.tag()&0x3f)
	default:
		d.fail(errBadText)
		return 0
	}
}
