package dubbo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// A provider converts what it is sent without a word: it cuts 2³²+1 to 1 and 1.9 to 1, and drops
// a field that it does not know. So where the types are known, values are checked here.

// misfit is a value that does not fit its type.
type misfit struct {
	path    string // within the argument, such as ".lines[0].count"
	problem string
}

func (m *misfit) place() string {
	if m.path == "" {
		return ""
	}
	return fmt.Sprintf(", at %.200q,", strings.TrimPrefix(m.path, "."))
}

func (m *misfit) inside(step string) *misfit { return &misfit{step + m.path, m.problem} }

func mustBe(what, typeName string) *misfit {
	return &misfit{problem: fmt.Sprintf("must be %s, to fit %.200q", what, typeName)}
}

var primitives = []string{"boolean", "byte", "short", "int", "long", "float", "double", "char"}

// fit returns a parsed JSON value as that type needs it, and leaves v as it is. A type that it
// does not know takes any value.
func fit(v hessian.Value, typeName string, classes map[string]registry.Class) (hessian.Value, *misfit) {
	if v == nil && !slices.Contains(primitives, typeName) {
		return nil, nil
	}
	if scalar, ok := scalars[typeName]; ok {
		if fitted := scalar.convert(v); fitted != nil {
			return fitted, nil
		}
		return nil, mustBe(scalar.wanted, typeName)
	}
	if item, ok := strings.CutSuffix(typeName, "[]"); ok {
		return fitList(v, typeName, item, classes)
	}
	name, arguments := erase(typeName)
	if strings.HasPrefix(name, "java.") {
		return fitCollection(v, name, append(arguments, "", ""), classes)
	}
	class, ok := classes[typeName]
	if !ok {
		class = classes[name]
	}
	switch {
	case len(class.Constants) > 0 && !slices.Contains(class.Constants, hessian.Text(v)):
		return nil, mustBe(fmt.Sprintf("one of %.50q", class.Constants), name)
	case len(class.Constants) == 0 && len(class.Fields) > 0:
		return fitMap(v, name, "", classes, func(field string) (string, bool) { return fieldType(class, field) })
	default:
		return v, nil
	}
}

// fitCollection takes any of the JDK's classes. arguments has at least two entries.
func fitCollection(v hessian.Value, name string, arguments []string, classes map[string]registry.Class) (hessian.Value, *misfit) {
	if strings.HasSuffix(name, "Map") {
		return fitMap(v, name, arguments[0], classes, func(string) (string, bool) { return arguments[1], true })
	}
	for _, kind := range []string{"List", "Set", "Collection", "Queue", "Deque"} {
		if strings.HasSuffix(name, kind) {
			return fitList(v, name, arguments[0], classes)
		}
	}
	return v, nil
}

func fitList(v hessian.Value, name, itemType string, classes map[string]registry.Class) (hessian.Value, *misfit) {
	list, ok := v.(*hessian.List)
	if !ok {
		return nil, mustBe("an array", name)
	}
	fitted := &hessian.List{Items: make([]hessian.Value, len(list.Items))}
	for i, item := range list.Items {
		var wrong *misfit
		fitted.Items[i], wrong = fit(item, itemType, classes)
		if wrong != nil {
			return nil, wrong.inside("[" + strconv.Itoa(i) + "]")
		}
	}
	return fitted, nil
}

// fitMap serves for a map and for an object. valueType reports false for a key that may not be there.
func fitMap(v hessian.Value, name, keyType string, classes map[string]registry.Class, valueType func(key string) (string, bool)) (hessian.Value, *misfit) {
	m, ok := v.(*hessian.Map)
	if list, isList := v.(*hessian.List); isList && len(list.Items) == 0 {
		m, ok = new(hessian.Map), true // PHP writes an empty map as []
	}
	if !ok {
		return nil, mustBe("an object", name)
	}
	fitted := &hessian.Map{Type: m.Type, Entries: make([]hessian.Entry, len(m.Entries))}
	for i, entry := range m.Entries {
		key, to := hessian.Text(entry.Key), &fitted.Entries[i]
		typeName, allowed := valueType(key)
		if !allowed {
			return nil, &misfit{problem: fmt.Sprintf("has the key %.100q, and %.200q has no such field", key, name)}
		}
		var wrong *misfit
		to.Key, wrong = fitKey(key, keyType, classes)
		if wrong == nil {
			to.Value, wrong = fit(entry.Value, typeName, classes)
		}
		if wrong != nil {
			return nil, wrong.inside("." + key)
		}
	}
	return fitted, nil
}

// fitKey also takes a key that holds JSON, which is how a result gives one that is no string.
func fitKey(key, typeName string, classes map[string]registry.Class) (hessian.Value, *misfit) {
	fitted, wrong := fit(hessian.String(key), typeName, classes)
	if wrong != nil {
		if values, err := parseArguments([]byte("[" + key + "]")); err == nil && len(values) == 1 {
			return fit(values[0], typeName, classes)
		}
	}
	return fitted, wrong
}

// fieldType also takes the name that a field's getter gives it, which is the one in results:
// "paid" for the field isPaid, and "xAxis" or "XAxis" alike.
func fieldType(class registry.Class, key string) (typeName string, ok bool) {
	typeName, ok = class.Fields[key]
	if ok {
		return typeName, true
	}
	for field, typeName := range class.Fields {
		bare := strings.TrimPrefix(field, "is")
		if key != "" && strings.EqualFold(bare, key) && bare[1:] == key[1:] {
			return typeName, true
		}
	}
	return "", false
}
