package dubbowire

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// Dubbo 3.2 writes its errors and events in fastjson2's binary form, whatever the request had.
// Each is one string, so nothing else of that form is read here.

// The tags of a string. One from shortLatin1 up to latin1 holds the length too.
const (
	shortLatin1 = 0x49
	latin1      = 0x79
	utf8Text    = 0x7a
	utf16Little = 0x7c
	utf16Big    = 0x7d
)

// fastjson2Text reads a body that has four bytes of length and then one string. It returns "" for any other.
func fastjson2Text(body []byte) string {
	const lengthSize = 4
	if len(body) <= lengthSize {
		return ""
	}
	tag, data := body[lengthSize], body[lengthSize+1:]
	if tag >= latin1 {
		data = skipFastjson2Int(data) // the string's length, which is the rest of the body
	}
	var units []uint16
	switch {
	case tag == utf8Text:
		return strings.ToValidUTF8(string(data), "\ufffd")
	case tag >= shortLatin1 && tag <= latin1:
		for _, b := range data {
			units = append(units, uint16(b))
		}
	case tag == utf16Little:
		units = readUnits(data, binary.LittleEndian)
	case tag == utf16Big:
		units = readUnits(data, binary.BigEndian)
	}
	return string(utf16.Decode(units))
}

func readUnits(data []byte, order binary.ByteOrder) (units []uint16) {
	for ; len(data) >= 2; data = data[2:] {
		units = append(units, order.Uint16(data))
	}
	return units
}

func skipFastjson2Int(data []byte) []byte {
	size := 1
	switch {
	case len(data) == 0:
	case data[0] >= 0x30 && data[0] <= 0x3f:
		size = 2
	case data[0] >= 0x40 && data[0] <= 0x47:
		size = 3
	case data[0] == 0x48:
		size = 5
	}
	return data[min(size, len(data)):]
}
