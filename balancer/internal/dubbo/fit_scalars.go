package dubbo

import (
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
	"unicode/utf16"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// scalar is a Java type that one JSON value stands for.
type scalar struct {
	wanted string
	// convert returns nil for a value that does not fit.
	convert func(hessian.Value) hessian.Value
}

// scalars gives each by its name. A number may come as a string, because JavaScript has no
// other way to write a long.
var scalars = map[string]scalar{
	"boolean": booleanType, "java.lang.Boolean": booleanType,
	"char": charType, "java.lang.Character": charType,
	"byte": integerType(8), "java.lang.Byte": integerType(8),
	"short": integerType(16), "java.lang.Short": integerType(16),
	"int": integerType(32), "java.lang.Integer": integerType(32),
	"long": integerType(64), "java.lang.Long": integerType(64),
	"float": floatType(32), "java.lang.Float": floatType(32),
	"double": floatType(64), "java.lang.Double": floatType(64),

	"java.math.BigDecimal": {"a number", toDecimal},
	"java.math.BigInteger": {"a whole number", toBigInteger},
	"byte[]":               {"a string in base64, or an array of bytes", toBinary},

	"java.lang.String": stringType, "char[]": stringType,
	"java.time.LocalDate": stringType, "java.time.LocalTime": stringType, "java.time.LocalDateTime": stringType,

	"java.util.Date":     {dateWanted, toDate},
	"java.sql.Date":      sqlDateType("java.sql.Date"),
	"java.sql.Time":      sqlDateType("java.sql.Time"),
	"java.sql.Timestamp": sqlDateType("java.sql.Timestamp"),
}

var (
	booleanType = scalar{"true or false", only[hessian.Bool]}
	stringType  = scalar{"a string", only[hessian.String]}
	charType    = scalar{"a string of one UTF-16 character", func(v hessian.Value) hessian.Value {
		return orNil(v, len(utf16.Encode([]rune(hessian.Text(v)))) == 1)
	}}
)

func orNil(v hessian.Value, fits bool) hessian.Value {
	if !fits {
		return nil
	}
	return v
}

func only[T hessian.Value](v hessian.Value) hessian.Value {
	_, ok := v.(T)
	return orNil(v, ok)
}

func integerType(bits int) scalar {
	largest := int64(math.MaxInt64) >> (64 - bits)
	return scalar{fmt.Sprintf("a whole number from %d to %d", -largest-1, largest), func(v hessian.Value) hessian.Value {
		n, err := strconv.ParseInt(numberText(v), 10, bits)
		if bits == 64 {
			return orNil(hessian.Long(n), err == nil)
		}
		return orNil(hessian.Int(n), err == nil)
	}}
}

var (
	decimalPattern = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][+-]?\d+)?$`)
	integerPattern = regexp.MustCompile(`^-?\d+$`)
)

// floatType rounds as Java's compiler does, and refuses a number that is out of range.
func floatType(bits int) scalar {
	return scalar{fmt.Sprintf("a number in the range of %d-bit floating point", bits), func(v hessian.Value) hessian.Value {
		text := numberText(v)
		f, err := strconv.ParseFloat(text, bits)
		return orNil(hessian.Double(f), err == nil && (decimalPattern.MatchString(text) || text == formatDouble(f)))
	}}
}

func toDecimal(v hessian.Value) hessian.Value {
	text := numberText(v)
	return orNil(newDecimal(text), isModest(text) && decimalPattern.MatchString(text))
}

func toBigInteger(v hessian.Value) hessian.Value {
	text := numberText(v)
	return orNil(hessian.String(text), isModest(text) && integerPattern.MatchString(text))
}

// toBinary takes bytes from -128, as Java counts them, up to 255.
func toBinary(v hessian.Value) hessian.Value {
	switch v := v.(type) {
	case hessian.String:
		data, err := base64.StdEncoding.DecodeString(string(v))
		return orNil(hessian.Binary(data), err == nil)
	case *hessian.List:
		data := make(hessian.Binary, len(v.Items))
		for i, item := range v.Items {
			n, ok := hessian.Integer(item)
			data[i] = byte(n)
			if !ok || n < math.MinInt8 || n > math.MaxUint8 {
				return nil
			}
		}
		return data
	default:
		return nil
	}
}

const dateWanted = "milliseconds since 1970, or a time such as 2026-01-31T09:30:00.250+08:00"

func toDate(v hessian.Value) hessian.Value {
	if millis, ok := hessian.Integer(v); ok {
		return hessian.Date(millis)
	}
	t, err := time.Parse(time.RFC3339, hessian.Text(v))
	return orNil(hessian.Date(t.UnixMilli()), err == nil && t.Nanosecond()%int(time.Millisecond) == 0)
}

func sqlDateType(class string) scalar {
	return scalar{dateWanted, func(v hessian.Value) hessian.Value {
		date := toDate(v)
		return orNil(&hessian.Object{Class: class, Names: valueField, Values: []hessian.Value{date}}, date != nil)
	}}
}
