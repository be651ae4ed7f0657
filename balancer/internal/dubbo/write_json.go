package dubbo

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

// jsonGrowth is how many times larger than a reply's limit its JSON may be. One small value can be
// referred to any number of times.
const jsonGrowth = 4

var (
	errResultTooDeep  = errors.New("the result contains itself, or is nested too deep for JSON")
	errResultTooLarge = errors.New("the result is too large as JSON")
	errHiddenSet      = fmt.Errorf("the result has a collection whose type the definition does not give, and the provider has made a HashSet of it; "+
		"call with the header %[1]s: fields to keep its repeats and order, or %[1]s: getters if it is a Set", ResultHeader)
)

// jsonWriter writes a result in the form in which it can be sent back as an argument.
type jsonWriter struct {
	schema *schema
	form   dubbowire.ResultForm
	limit  int
	// refusesHiddenSets says that a collection which may have lost its repeats is an error.
	refusesHiddenSets bool

	out []byte
	err error // after which nothing more is written
}

// value takes the declared type as a hint. It may be nil, and v may not match it.
func (w *jsonWriter) value(v hessian.Value, t *javaType, depth int) {
	if depth > hessian.MaxDepth {
		w.err = errResultTooDeep
	}
	if w.err != nil {
		return
	}
	if t == nil {
		t = objectType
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
		w.double(float64(v), t)
	case hessian.String:
		if t.name == "java.time.LocalDateTime" || t.name == "java.time.LocalTime" {
			v = hessian.String(withSeconds(string(v)))
		}
		w.text(string(v))
	case hessian.Binary:
		w.text(base64.StdEncoding.EncodeToString(v))
	case *hessian.List:
		if w.refusesHiddenSets && isHiddenSet(v, t) {
			w.err = errHiddenSet
		}
		w.list(v.Items, t, depth+1)
	case *hessian.Map:
		w.mapOrGetters(v, t, depth+1)
	case *hessian.Object:
		w.object(v, t, depth+1)
	}
	if len(w.out) > w.limit {
		w.err = errResultTooLarge
	}
}

// isHiddenSet finds what getters make of any collection other than a List, in a place whose type does not say which it was.
func isHiddenSet(list *hessian.List, t *javaType) bool {
	_, isDeclared := containers[t.name]
	return !isDeclared && list.Type == "java.util.HashSet" && len(list.Items) > 0
}

// double gives a float the digits that Java prints, however the provider has widened it.
func (w *jsonWriter) double(f float64, t *javaType) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		w.text(formatDouble(f))
		return
	}
	if (t.name == "float" || t.name == "java.lang.Float") && float64(float32(f)) == f {
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'e', -1, 32), 64)
	}
	w.out = append(w.out, formatDouble(f)...)
}

func (w *jsonWriter) list(items []hessian.Value, t *javaType, depth int) {
	itemType := t.item
	if itemType == nil {
		itemType = t.argument(0)
	}
	w.out = append(w.out, '[')
	for i := 0; i < len(items) && w.err == nil; i++ {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.value(items[i], itemType, depth)
	}
	w.out = append(w.out, ']')
}

// member writes a key and its value into an object that has been begun.
func (w *jsonWriter) member(key, value hessian.Value, keyType, valueType *javaType, depth int) {
	if w.err != nil {
		return
	}
	if w.out[len(w.out)-1] != '{' {
		w.out = append(w.out, ',')
	}
	start := len(w.out)
	w.value(key, keyType, depth)
	if w.err != nil {
		return
	}
	if w.out[start] != '"' { // JSON's keys are strings
		text := string(w.out[start:])
		w.out = w.out[:start]
		w.text(text)
	}
	w.out = append(w.out, ':')
	w.value(value, valueType, depth)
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
