package dubbo

import (
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// A BigDecimal with a huge exponent takes a provider minutes to convert.
const (
	maxNumberLength = 1000
	maxExponent     = 1000
)

// parseNumber chooses the form from which a provider makes the same number, whether it wants
// an int, a long, a double or a BigDecimal. numberText gives the digits back.
func parseNumber(text string) (hessian.Value, error) {
	if !isModest(text) {
		return nil, badCall("the number %.40s has more than %d digits, or an exponent beyond %d", text, maxNumberLength, maxExponent)
	}
	if !strings.ContainsAny(text, ".eE") {
		switch n, err := strconv.ParseInt(text, 10, 64); {
		case err != nil:
			return hessian.String(text), nil // Dubbo would cut any Number to 64 bits for a BigInteger
		case n == int64(int32(n)):
			return hessian.Int(n), nil
		default:
			return hessian.Long(n), nil
		}
	}
	if isShortestDouble(text) {
		f, _ := strconv.ParseFloat(text, 64)
		return hessian.Double(f), nil
	}
	return newDecimal(text), nil
}

// isShortestDouble reports whether Double.toString, from which Dubbo makes a BigDecimal, gives the same
// text. A double keeps 15 digits, and Java writes one from 0.001 to 9999999 without an exponent.
func isShortestDouble(text string) bool {
	whole, fraction, ok := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return ok && len(text) <= 16 && len(whole) <= 7 && !strings.ContainsAny(fraction, "eE") &&
		(fraction == "0" || !strings.HasSuffix(fraction, "0")) && (whole != "0" || !strings.HasPrefix(fraction, "000"))
}

func isModest(number string) bool {
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(number[e+1:]); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return false
		}
	}
	return len(number) <= maxNumberLength
}

// valueField is the one field that Hessian gives a BigDecimal, and each date of java.sql.
var valueField = []string{"value"}

func newDecimal(text string) hessian.Value {
	return &hessian.Object{Class: "java.math.BigDecimal", Names: valueField, Values: []hessian.Value{hessian.String(text)}}
}

// numberText returns the digits of a parsed number, or the text of a string.
func numberText(v hessian.Value) string {
	if n, ok := hessian.Integer(v); ok {
		return strconv.FormatInt(n, 10)
	}
	switch v := v.(type) {
	case hessian.Double:
		return formatDouble(float64(v))
	case *hessian.Object:
		return hessian.Text(v.Values[0])
	default:
		return hessian.Text(v)
	}
}
