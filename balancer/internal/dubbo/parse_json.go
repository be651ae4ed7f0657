package dubbo

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zksidecar/zksidecar/base/hessian"
)

const (
	byteOrderMark = "\ufeff"
	jsonSpace     = " \t\r\n"
	// maxDepth leaves room for the lists that a call wraps around its arguments.
	maxDepth = 100
	// A BigDecimal with a huge exponent takes a provider minutes to convert.
	maxNumberLength = 1000
	maxExponent     = 1000
)

// errNotArray is for a body that is something other than a JSON array.
var errNotArray = badCall("the body must be an array of the arguments, such as [1, 2] or []")

// beginsArray reports whether the start of a body is that of a JSON array. known is false
// if it takes more of the body to tell.
func beginsArray(start []byte) (array, known bool) {
	rest := bytes.TrimLeft(start, byteOrderMark+jsonSpace)
	return len(rest) > 0 && rest[0] == '[', len(rest) > 0 && utf8.FullRune(rest)
}

// parseArguments gives each JSON value the Hessian form that loses nothing of it.
func parseArguments(body []byte) ([]hessian.Value, error) {
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	if !json.Valid(body) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage)))
		return nil, badCall("the body is not JSON: %v, at byte %d; send an array of the arguments, such as [1, 2] or []", syntax, syntax.Offset)
	}
	if !utf8.Valid(body) {
		return nil, badCall("the body is not UTF-8")
	}
	p := jsonParser{rest: string(body)}
	value, err := p.value(0)
	if list, ok := value.(*hessian.List); ok && err == nil {
		return list.Items, nil
	}
	if err == nil {
		err = errNotArray
	}
	return nil, err
}

// jsonParser reads text that is known to be valid JSON. encoding/json has no quick way to
// keep both the order of keys and the digits of numbers.
type jsonParser struct {
	rest   string
	values int
}

// next skips to the next value, or to the end of a container, and returns its first byte.
func (p *jsonParser) next() byte {
	for strings.IndexByte(jsonSpace+",:", p.rest[0]) >= 0 {
		p.rest = p.rest[1:]
	}
	return p.rest[0]
}

func (p *jsonParser) take(n int) (taken string) {
	taken = p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *jsonParser) value(depth int) (hessian.Value, error) {
	p.values++
	if p.values > hessian.MaxValues {
		return nil, badCall("the body has more than %d values", hessian.MaxValues)
	}
	switch first := p.next(); {
	case depth > maxDepth:
		return nil, badCall("the body's values are nested more than %d deep", maxDepth)
	case first == '[':
		return p.array(depth + 1)
	case first == '{':
		return p.object(depth + 1)
	case first == '"':
		return p.text()
	}
	end := strings.IndexAny(p.rest, jsonSpace+",]}")
	if end < 0 {
		end = len(p.rest)
	}
	switch word := p.take(end); word {
	case "null":
		return nil, nil
	case "true", "false":
		return hessian.Bool(word == "true"), nil
	default:
		return parseNumber(word)
	}
}

func (p *jsonParser) array(depth int) (hessian.Value, error) {
	list := new(hessian.List)
	for p.take(1); p.next() != ']'; {
		item, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	p.take(1)
	return list, nil
}

func (p *jsonParser) object(depth int) (hessian.Value, error) {
	// A method that takes a map may rely on the order, as it can when Java calls it.
	m, seen := &hessian.Map{Type: "java.util.LinkedHashMap", Entries: make([]hessian.Entry, 0, 4)}, map[hessian.String]bool{}
	for p.take(1); p.next() != '}'; {
		key, err := p.text()
		switch {
		case err != nil:
			return nil, err
		case seen[key]:
			return nil, badCall("an object has the key %.100q twice", key)
		}
		value, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		seen[key] = true
		m.Entries = append(m.Entries, hessian.Entry{Key: key, Value: value})
	}
	p.take(1)
	return m, nil
}

func (p *jsonParser) text() (hessian.String, error) {
	end, escaped := 1, false
	for ; p.rest[end] != '"'; end++ {
		if p.rest[end] == '\\' {
			end++
			escaped = true
		}
	}
	quoted := p.take(end + 1)
	if !escaped {
		return hessian.String(quoted[1:end]), nil
	}
	// encoding/json puts U+FFFD in the place of half a surrogate pair.
	var text string
	const replacement = string(utf8.RuneError)
	if err := json.Unmarshal([]byte(quoted), &text); err != nil ||
		strings.Contains(text, replacement) && !strings.Contains(quoted, replacement) && !strings.Contains(strings.ToLower(quoted), `\ufffd`) {
		return "", badCall("a string has half of a surrogate pair")
	}
	return hessian.String(text), nil
}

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
	// Dubbo makes a BigDecimal from Double.toString, which has these same digits in this range.
	f, _ := strconv.ParseFloat(text, 64) // an infinity fails the comparison
	if size := math.Abs(f); (f == 0 || size >= 1e-3 && size < 1e7) && len(text) <= 16 && formatDouble(f) == text {
		return hessian.Double(f), nil
	}
	return newDecimal(text), nil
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
