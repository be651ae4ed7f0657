package dubbo

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// classKey is where a provider puts the class of an object that it has turned into a map, and
// where it looks for the class to make of a map.
const classKey = "class"

// maxResult bounds a result's JSON. One small value can be referred to any number of times.
const maxResult = 32 << 20

var (
	errResultTooDeep  = errors.New("the result contains itself, or is nested too deep for JSON")
	errResultTooLarge = fmt.Errorf("the result exceeds %d MiB as JSON", maxResult>>20)
)

// toJSON writes a result in the form in which it can be sent back as an argument.
func toJSON(result hessian.Value) ([]byte, error) {
	w := jsonWriter{out: make([]byte, 0, 256)}
	w.value(result, 0)
	return append(w.out, '\n'), w.err
}

func exceptionJSON(class, message string) []byte {
	w := jsonWriter{out: []byte(`{"class":`)}
	w.text(class)
	w.out = append(w.out, `,"message":`...)
	w.text(message)
	return append(w.out, "}\n"...)
}

type jsonWriter struct {
	out []byte
	err error // after which nothing more is written
}

func (w *jsonWriter) value(v hessian.Value, depth int) {
	if depth > hessian.MaxDepth {
		w.err = errResultTooDeep
	}
	if w.err != nil {
		return
	}
	switch v := v.(type) {
	case nil:
		w.out = append(w.out, "null"...)
	case hessian.Bool:
		w.out = strconv.AppendBool(w.out, bool(v))
	case hessian.Int:
		w.out = strconv.AppendInt(w.out, int64(v), 10)
	case hessian.Long:
		w.out = strconv.AppendInt(w.out, int64(v), 10)
	case hessian.Date:
		w.out = strconv.AppendInt(w.out, int64(v), 10)
	case hessian.Double:
		if f := float64(v); math.IsNaN(f) || math.IsInf(f, 0) {
			w.text(formatDouble(f))
		} else {
			w.out = append(w.out, formatDouble(f)...)
		}
	case hessian.String:
		w.text(string(v))
	case hessian.Binary:
		w.text(base64.StdEncoding.EncodeToString(v))
	case *hessian.List:
		w.list(v.Items, depth+1)
	case *hessian.Map:
		w.entries(v.Entries, depth+1)
	case *hessian.Object:
		w.object(v, depth+1)
	}
	if len(w.out) > maxResult {
		w.err = errResultTooLarge
	}
}

func (w *jsonWriter) list(items []hessian.Value, depth int) {
	w.out = append(w.out, '[')
	for i := 0; i < len(items) && w.err == nil; i++ {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.value(items[i], depth)
	}
	w.out = append(w.out, ']')
}

func (w *jsonWriter) entries(entries []hessian.Entry, depth int) {
	w.out = append(w.out, '{')
	first, classSeen := len(w.out), false
	for _, entry := range entries {
		if !classSeen && hessian.Text(entry.Key) == classKey && isClassName(hessian.Text(entry.Value)) {
			classSeen = true
			continue
		}
		if len(w.out) > first {
			w.out = append(w.out, ',')
		}
		start := len(w.out)
		w.value(entry.Key, depth)
		if w.err != nil {
			return
		}
		if w.out[start] != '"' { // JSON's keys are strings
			key := string(w.out[start:])
			w.out = w.out[:start]
			w.text(key)
		}
		w.out = append(w.out, ':')
		w.value(entry.Value, depth)
	}
	w.out = append(w.out, '}')
}

// object is for the few classes that a provider does not turn into maps: numbers and dates.
func (w *jsonWriter) object(o *hessian.Object, depth int) {
	words, isBigInteger := hessian.Field(o, "mag").(*hessian.List)
	switch {
	case isBigInteger && o.Class == "java.math.BigInteger":
		var magnitude []byte
		for _, word := range words.Items {
			n, _ := hessian.Integer(word)
			magnitude = binary.BigEndian.AppendUint32(magnitude, uint32(n))
		}
		sign, _ := hessian.Integer(hessian.Field(o, "signum"))
		n := new(big.Int).SetBytes(magnitude)
		w.text(n.Mul(n, big.NewInt(sign)).String())
	case len(o.Names) == 1 && (o.Names[0] == "_value" || o.Names[0] == "value" && strings.HasPrefix(o.Class, "java.")):
		w.value(o.Values[0], depth) // "_value" is in Hessian's own boxes for Byte, Short and Float
	default:
		entries := make([]hessian.Entry, len(o.Names))
		for i, name := range o.Names {
			entries[i] = hessian.Entry{Key: hessian.String(name), Value: o.Values[i]}
		}
		w.entries(entries, depth)
	}
}

// text takes valid UTF-8, which is all that package hessian gives.
func (w *jsonWriter) text(text string) {
	w.out = append(w.out, '"')
	for _, b := range []byte(text) {
		switch {
		case b == '"', b == '\\':
			w.out = append(w.out, '\\', b)
		case b == '\n':
			w.out = append(w.out, `\n`...)
		case b < ' ':
			w.out = fmt.Appendf(w.out, `\u%04x`, b)
		default:
			w.out = append(w.out, b)
		}
	}
	w.out = append(w.out, '"')
}

// formatDouble gives the fewest digits that mean the same double, and never looks like an integer.
func formatDouble(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size >= 1e21, size < 1e-6 && f != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	default:
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
}
