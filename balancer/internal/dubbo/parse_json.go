package dubbo

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/zksidecar/zksidecar/base/hessian"
)

const (
	byteOrderMark = "\ufeff"
	jsonSpace     = " \t\r\n"
	// maxDepth leaves room for the lists that a call wraps around its arguments.
	maxDepth = 100
	// maxArguments is the most that a Java method can have.
	maxArguments = 255
	// maxHeld is how many values an array or an object may hold in memory, where each takes many times the size
	// of its text. A larger one is lazy, and counts as one value.
	maxHeld = 256
)

// errNotArray is for a body that is something other than a JSON array.
var errNotArray = badCall("the body must be an array of the arguments, such as [1, 2] or []")

// beginsArray reports whether the start of a body is that of a JSON array. known is false
// if it takes more of the body to tell.
func beginsArray(start []byte) (array, known bool) {
	rest := bytes.TrimLeft(start, byteOrderMark+jsonSpace)
	return len(rest) > 0 && rest[0] == '[', len(rest) > 0 && utf8.FullRune(rest)
}

// parseArguments gives each JSON value the Hessian form that loses nothing of it. It changes body,
// and the values point into it.
func parseArguments(body []byte) ([]hessian.Value, error) {
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	if !json.Valid(body) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage)))
		return nil, badCall("the body is not JSON: %v, at byte %d; send an array of the arguments, such as [1, 2] or []", syntax, syntax.Offset)
	}
	if !utf8.Valid(body) {
		return nil, badCall("the body is not UTF-8")
	}
	body, err := unescapeStrings(body)
	if err != nil {
		return nil, err
	}
	p := jsonParser{rest: unsafe.String(unsafe.SliceData(body), len(body))}
	list, ok := p.value(0).(*hessian.List)
	switch {
	case p.err != nil:
		return nil, p.err
	case !ok:
		return nil, errNotArray
	case list.Len() > maxArguments:
		return nil, badCall("the body has more than %d arguments", maxArguments)
	case list.Lazy != nil:
		return list.Lazy.First(maxArguments), nil
	}
	return list.Items, nil
}

// jsonParser reads valid JSON, after unescapeStrings. encoding/json has no quick way to
// keep both the order of keys and the digits of numbers. A position in the text is the number of bytes after it.
type jsonParser struct {
	rest         string
	err          error // the first
	values, held int
	// lazy has each lazy value by its position, so that reading one again does not read those inside it.
	lazy map[int]lazyValue
}

type lazyValue struct {
	value hessian.Value
	after string
}

// next skips to the next value, or to the end of a container, and returns its first byte.
func (p *jsonParser) next() byte {
	for p.rest[0] <= ' ' || p.rest[0] == ',' || p.rest[0] == ':' {
		p.rest = p.rest[1:]
	}
	return p.rest[0]
}

func (p *jsonParser) take(n int) (taken string) {
	taken = p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *jsonParser) value(depth int) hessian.Value {
	p.values++
	p.held++
	switch first := p.next(); {
	case p.values > hessian.MaxValues:
		p.err = badCall("the body has more than %d values", hessian.MaxValues)
		return nil
	case depth > maxDepth:
		p.err = badCall("the body's values are nested more than %d deep", maxDepth)
		return nil
	case first == '[', first == '{':
		return p.container(depth + 1)
	case first == quoteMark:
		return hessian.String(p.text())
	}
	end := 0
	for end < len(p.rest) && p.rest[end] > ' ' && p.rest[end] != ',' && p.rest[end] != ']' && p.rest[end] != '}' {
		end++
	}
	switch word := p.take(end); word {
	case "null":
		return nil
	case "true", "false":
		return hessian.Bool(word == "true")
	default:
		number, err := parseNumber(word)
		p.err = err
		return number
	}
}

func (p *jsonParser) container(depth int) (v hessian.Value) {
	position, held := len(p.rest), p.held
	if known, ok := p.lazy[position]; ok {
		p.rest = known.after
		return known.value
	}
	if p.take(1) == "[" {
		list := new(hessian.List)
		list.Items, list.Lazy = readContents(p, ']', depth, (*jsonParser).value)
		v = list
	} else {
		v = p.object(depth)
	}
	if isLazy(v) {
		p.lazy[position] = lazyValue{v, p.rest}
		p.held = held
	}
	return v
}

func isLazy(v hessian.Value) bool {
	list, isList := v.(*hessian.List)
	m, isMap := v.(*hessian.Map)
	return isList && list.Lazy != nil || isMap && m.Lazy != nil
}

// readContents returns the items or the entries of a container in one of two forms.
func readContents[T any](p *jsonParser, end byte, depth int, read func(*jsonParser, int) T) (all []T, lazy *hessian.Lazy[T]) {
	start, limit, count := p.rest, p.held+maxHeld, 0
	for ; p.err == nil && p.next() != end; count++ {
		one := read(p, depth)
		if count == 0 {
			all = make([]T, 0, 4)
		}
		if p.held <= limit {
			all = append(all, one)
		}
	}
	if p.err != nil {
		return nil, nil
	}
	p.take(1)
	if p.held <= limit {
		return all, nil
	}
	if p.lazy == nil {
		p.lazy = map[int]lazyValue{}
	}
	inside := p.lazy
	return nil, &hessian.Lazy[T]{Len: count, Start: func() func() T {
		again := jsonParser{rest: start, lazy: inside}
		return func() T { return read(&again, depth) }
	}}
}

func (p *jsonParser) object(depth int) *hessian.Map {
	// A method that takes a map may rely on the order, as it can when Java calls it.
	m := &hessian.Map{Type: "java.util.LinkedHashMap"}
	m.Entries, m.Lazy = readContents(p, '}', depth, (*jsonParser).entry)
	if key, ok := repeatedKey(m); ok {
		p.err = badCall("an object has the key %.100q twice", key)
	}
	return m
}

// repeatedKey sorts the keys, because a set of them would take more memory than a long object does.
func repeatedKey(m *hessian.Map) (key string, ok bool) {
	keys := make([]string, 0, 16)
	for _, entry := range m.Entries {
		keys = append(keys, hessian.Text(entry.Key))
	}
	if m.Lazy != nil {
		keys = make([]string, m.Lazy.Len)
		next := m.Lazy.Start()
		for i := range keys {
			keys[i] = hessian.Text(next().Key)
		}
	}
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if keys[i] == keys[i-1] {
			return keys[i], true
		}
	}
	return "", false
}

func (p *jsonParser) entry(depth int) hessian.Entry {
	p.next()
	return hessian.Entry{Key: hessian.String(p.text()), Value: p.value(depth)}
}

func (p *jsonParser) text() string {
	end := 1 + strings.IndexByte(p.rest[1:], quoteMark)
	return p.take(end + 1)[1:end]
}
