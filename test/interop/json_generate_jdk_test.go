//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// sample is one value, as a Java expression, as an argument in JSON, and as the result that is expected.
type sample struct {
	java         string
	sent, result any
}

var nullSample = sample{java: "null"}

func sameBothWays(java string, value any) sample { return sample{java, value, value} }

// sampleType is a Java type with a source of its values.
type sampleType struct {
	name string
	draw func() sample
	// isKey says that it can be the key of a map or be in a sorted set.
	isKey bool
}

func (t sampleType) isPrimitive() bool { return !strings.ContainsAny(t.name, ".[") }

func javaString(text string) string {
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < 0x100 { // the compiler would read \u000a as the end of the line
			fmt.Fprintf(&escaped, `\%03o`, unit)
		} else {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return `"` + escaped.String() + `"`
}

func pick[T any](r randomValues, choices ...T) T { return choices[r.IntN(len(choices))] }

// boxedTypes gives each primitive type and its class.
func (r randomValues) boxedTypes() (types []sampleType) {
	whole := func(format string, bits int) func() sample {
		return func() sample {
			n := r.long() >> (64 - bits) >> r.IntN(bits)
			if r.IntN(4) == 0 {
				n = pick(r, int64(-1)<<(bits-1), ^(int64(-1) << (bits - 1)))
			}
			return sameBothWays(fmt.Sprintf(format, n), json.Number(strconv.FormatInt(n, 10)))
		}
	}
	for _, t := range []struct {
		primitive, class string
		draw             func() sample
	}{
		{"byte", "Byte", whole("(byte) %d", 8)}, {"short", "Short", whole("(short) %d", 16)},
		{"int", "Integer", whole("%d", 32)}, {"long", "Long", whole("%dL", 64)},
		{"boolean", "Boolean", func() sample { b := r.IntN(2) == 0; return sameBothWays(strconv.FormatBool(b), b) }},
		{"char", "Character", func() sample { c := pick(r, "a", "\"", "订"); return sameBothWays(javaString(c)+".charAt(0)", c) }},
		{"float", "Float", func() sample {
			f := pick(r, "0.1", "-2.5", "3.0", "16777.21")
			return sameBothWays(f+"f", json.Number(f))
		}},
		{"double", "Double", func() sample { d := r.double(true); return sameBothWays(string(d)+"d", d) }},
	} {
		types = append(types, sampleType{name: t.primitive, draw: t.draw}, sampleType{name: "java.lang." + t.class, draw: t.draw, isKey: t.primitive == "int" || t.primitive == "long"})
	}
	return types
}

// textTypes are the classes whose JSON is a string.
func (r randomValues) textTypes() (types []sampleType) {
	date := func() string {
		return pick(r, time.Unix(r.Int64N(8e9)-4e9, 0).UTC().Format(time.DateOnly), "2024-02-29", "0001-01-01")
	}
	clock := func() string {
		return pick(r, "09:30:00", "00:00:00", "23:59:59.999999999", "12:00:01.500", "01:02:03.000004")
	}
	dateTime := func() string { return date() + "T" + clock() }
	offset := func() string { return pick(r, "Z", "+08:00", "-03:30") }
	oneOf := func(texts ...string) func() string { return func() string { return pick(r, texts...) } }
	for _, t := range []struct {
		class, make string
		text        func() string
	}{
		{"java.lang.String", "new %s(%s)", oneOf("", "class", "a.B", "null", "12", "张😀\n\x00")},
		{"java.math.BigDecimal", "new %s(%s)", func() string { return pick(r, "19.90", "1E+3", fmt.Sprintf("%d.%d", r.long()|1, r.Uint64())) }},
		{"java.math.BigInteger", "new %s(%s)", func() string { return new(big.Int).Lsh(big.NewInt(r.long()), r.UintN(100)).String() }},
		{"java.util.UUID", "%s.fromString(%s)", func() string {
			return fmt.Sprintf("%08x-0001-4abc-8%03x-%012x", r.Uint32(), r.IntN(1<<12), r.Int64N(1<<48))
		}},
		{"java.time.LocalDate", "%s.parse(%s)", date},
		{"java.time.LocalTime", "%s.parse(%s)", clock},
		{"java.time.LocalDateTime", "%s.parse(%s)", dateTime},
		{"java.time.Instant", "%s.parse(%s)", func() string { return dateTime() + "Z" }},
		{"java.time.OffsetDateTime", "%s.parse(%s)", func() string { return dateTime() + offset() }},
		{"java.time.OffsetTime", "%s.parse(%s)", func() string { return clock() + offset() }},
		{"java.time.ZonedDateTime", "%s.parse(%s)", oneOf("2026-01-31T09:30:00+08:00[Asia/Shanghai]", "2025-10-26T02:30:00+01:00[Europe/Berlin]",
			"2026-01-31T09:30:00.250-03:30", "2026-01-31T09:30:00Z[UTC]")},
		{"java.time.Duration", "%s.parse(%s)", oneOf("PT0S", "PT26H30M0.5S", "PT-0.000000001S", "PT-1H-1M-1.25S", "PT2M")},
		{"java.time.Period", "%s.parse(%s)", oneOf("P0D", "P1Y-2M3D")},
		{"java.time.YearMonth", "%s.parse(%s)", oneOf("2026-01", "0099-12")},
		{"java.time.Year", "%s.parse(%s)", oneOf("2026")},
		{"java.time.MonthDay", "%s.parse(%s)", oneOf("--02-29")},
		{"java.time.ZoneId", "%s.of(%s)", oneOf("Asia/Shanghai", "UTC", "GMT+08:00")},
		{"java.time.ZoneOffset", "%s.of(%s)", offset},
		{"java.util.Locale", "%s.forLanguageTag(%s.replace('_', '-'))", oneOf("zh_CN", "en")},
	} {
		types = append(types, sampleType{name: t.class, isKey: t.class == "java.lang.String" || t.class == "java.util.UUID", draw: func() sample {
			text := t.text()
			return sameBothWays(fmt.Sprintf(t.make, t.class, javaString(text)), text)
		}})
	}
	return types
}

// jdkTypes are those that hold no other.
func (r randomValues) jdkTypes() []sampleType {
	types := append(r.boxedTypes(), r.textTypes()...)
	for _, class := range []string{"java.util.Date", "java.sql.Timestamp"} {
		types = append(types, sampleType{name: class, draw: func() sample {
			millis := strconv.FormatInt(r.Int64N(4e12), 10)
			return sameBothWays("new "+class+"("+millis+"L)", json.Number(millis))
		}})
	}
	return append(types, sampleType{name: "byte[]", draw: func() sample { return sameBothWays("new byte[] {0, 1, -1}", "AAH/") }})
}

// unsupportedTypes are some that the sidecar must refuse.
func unsupportedTypes() []sampleType {
	return []sampleType{
		{name: "java.util.Optional<java.lang.String>", draw: func() sample { return sameBothWays(`java.util.Optional.of("a")`, "a") }},
		{name: "java.util.Currency", draw: func() sample { return sameBothWays(`java.util.Currency.getInstance("CNY")`, "CNY") }},
	}
}
