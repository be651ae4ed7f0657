package dubbo

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
)

var errClassKey = newMisfit(`has the key "class", which would make the provider load the class that it names`)

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

// isArrayOfHandles finds an array of a class that Hessian sends in a class of its own. Before Dubbo 3.3,
// it may build an Object[] for one that is neither a field nor a parameter.
func isArrayOfHandles(t *javaType) bool {
	return t.item != nil && (strings.HasPrefix(t.item.name, "java.time.") || t.item.name == "java.util.Locale" || isArrayOfHandles(t.item))
}

func (f *fitter) fitArray(v hessian.Value, t *javaType) fitted {
	if t.erased && isArrayOfHandles(t) && f.provider.IsBefore(3, 3) {
		return inNoForm(newMisfit("has the type %q, which Dubbo before 3.3 cannot build inside a collection or a generic class", t))
	}
	array := f.fitItems(v, t, arrayTag(t), "", func(item hessian.Value) fitted { return f.fit(item, t.item) })
	if !f.schema.mayLoad(t) { // the direct form names the class, even in an empty array
		array.direct.problem = cmp.Or(array.direct.problem, notNamed(t.String()))
	}
	if t.erased { // a list would stay a list
		array.converted = form{array.direct.value, cmp.Or(array.converted.problem, array.direct.problem)}
	}
	return array
}

func (f *fitter) fitCollection(v hessian.Value, t *javaType, c container) fitted {
	itemType := t.argument(0)
	if _, isContainer := containers[itemType.name]; len(itemType.arguments) > 0 && !isContainer {
		itemType = itemType.asErased() // PojoUtils does not look into such a type here
	}
	list := f.fitItems(v, t, c.class, c.class, func(item hessian.Value) fitted {
		return f.checkHeld(f.fitElement(item, itemType), item == nil && c.refusesNull, c.isSorted, itemType)
	})
	if c.onlyDirect && !t.erased && list.converted.problem == nil {
		list.converted.problem = newMisfit("has the type %q, which a provider cannot build in a generic call", t)
	}
	return list
}

// checkHeld refuses an element that its container may be unable to hold.
func (f *fitter) checkHeld(element fitted, isRefusedNull, isSorted bool, t *javaType) fitted {
	if element.hasNoForm() || !isRefusedNull && !isSorted {
		return element
	}
	_, isScalar := scalars[t.name]
	switch c := f.schema.classes[t.name]; {
	case isRefusedNull, isSorted && element.converted.value == nil:
		return inNoForm(newMisfit("is null, which this kind of collection or map cannot hold"))
	case isSorted && !isScalar && (c == nil || !c.isEnum):
		if !f.provider.IsAtLeast(3, 0) {
			return inNoForm(newMisfit("has the type %.200q, which the provider may be unable to sort", t))
		}
		element.converted = element.direct // maps cannot be sorted
	}
	return element
}

func (f *fitter) fitItems(v hessian.Value, t *javaType, directClass, convertedClass string, fit func(hessian.Value) fitted) fitted {
	list, ok := v.(*hessian.List)
	if !ok {
		return mustBe("an array", t)
	}
	direct := &hessian.List{Type: directClass, Items: make([]hessian.Value, len(list.Items))}
	converted := &hessian.List{Type: convertedClass, Items: make([]hessian.Value, len(list.Items))}
	all := fitted{form{value: direct}, form{value: converted}}
	for i, v := range list.All {
		item := fit(v)
		all.include(item, func() string { return indexStep(i) })
		if all.hasNoForm() {
			return all
		}
		if list.Lazy == nil {
			direct.Items[i], converted.Items[i] = item.direct.value, item.converted.value
		}
	}
	if list.Lazy != nil {
		direct.Lazy = list.Lazy.Map(func(v hessian.Value) hessian.Value { return fit(v).direct.value })
		converted.Lazy = list.Lazy.Map(func(v hessian.Value) hessian.Value { return fit(v).converted.value })
	}
	return all
}

// fitElement is for a value in a collection or a map, whose type Hessian does not know.
func (f *fitter) fitElement(v hessian.Value, t *javaType) fitted {
	element := f.fit(v, t)
	if scalars[t.String()].isNarrow || isArrayOfHandles(t) {
		element.direct = f.fit(v, t.asErased()).direct
	}
	return element
}

// asMap takes an empty array too, which is how PHP writes an empty map.
func asMap(v hessian.Value) (m *hessian.Map, ok bool) {
	if list, isList := v.(*hessian.List); isList && list.Len() == 0 {
		return new(hessian.Map), true
	}
	m, ok = v.(*hessian.Map)
	return m, ok
}

func (f *fitter) fitMap(v hessian.Value, t *javaType, c container) fitted {
	m, ok := asMap(v)
	if !ok {
		return mustBe("an object", t)
	}
	direct := &hessian.Map{Type: c.class, Entries: make([]hessian.Entry, len(m.Entries))}
	converted := &hessian.Map{Type: c.class, Entries: make([]hessian.Entry, len(m.Entries))}
	all := fitted{form{value: direct}, form{value: converted}}
	for i, entry := range m.All {
		text := hessian.Text(entry.Key)
		step := func() string { return "." + text }
		key, value := f.fitEntry(entry, t, c)
		if text == classKey {
			all.converted.problem = cmp.Or(all.converted.problem, errClassKey)
		}
		all.include(key, step)
		all.include(value, step)
		if all.hasNoForm() {
			return all
		}
		if m.Lazy == nil {
			direct.Entries[i] = hessian.Entry{Key: key.direct.value, Value: value.direct.value}
			converted.Entries[i] = hessian.Entry{Key: key.converted.value, Value: value.converted.value}
		}
	}
	if m.Lazy != nil {
		direct.Lazy = m.Lazy.Map(func(entry hessian.Entry) hessian.Entry {
			key, value := f.fitEntry(entry, t, c)
			return hessian.Entry{Key: key.direct.value, Value: value.direct.value}
		})
		converted.Lazy = m.Lazy.Map(func(entry hessian.Entry) hessian.Entry {
			key, value := f.fitEntry(entry, t, c)
			return hessian.Entry{Key: key.converted.value, Value: value.converted.value}
		})
	}
	return all
}

func (f *fitter) fitEntry(entry hessian.Entry, t *javaType, c container) (key, value fitted) {
	key = f.fitKey(hessian.Text(entry.Key), t.argument(0))
	key = f.checkHeld(key, key.converted.value == nil && c.refusesNull, c.isSorted, t.argument(0))
	return key, f.checkHeld(f.fitElement(entry.Value, t.argument(1)), entry.Value == nil && c.refusesNull, false, t.argument(1))
}

// fitKey also takes a key that holds JSON, which is how a result gives one that is no string.
func (f *fitter) fitKey(key string, t *javaType) fitted {
	asText := f.fitElement(hessian.String(key), t)
	if asText.hasNoForm() {
		if values, err := parseArguments([]byte("[" + key + "]")); err == nil && len(values) == 1 {
			return f.fitElement(values[0], t)
		}
	}
	return asText
}
