package dubbo

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// classKey is where a provider puts the class of an object that it has turned into a map, and
// where it looks for the class to make of a map.
const classKey = "class"

func notNamed(class string) *misfit {
	return newMisfit("needs the class %.200q, and a provider is told to build only classes that the service's definition names", class)
}

// fitOwn is for one of the service's own classes. The key "class" chooses a subclass.
func (f *fitter) fitOwn(v hessian.Value, t *javaType) fitted {
	if chosen := hessian.Field(v, classKey); chosen != nil {
		name := binaryName(hessian.Text(chosen))
		switch {
		case !f.schema.named[name]:
			return inNoForm(newMisfit(`has the key "class" with %.200q, which is no class that the service's definition names`, hessian.Text(chosen)))
		case !f.schema.mayBeSubclass(name, t):
			return inNoForm(newMisfit(`has the key "class" with %.200q, which is no subclass of %.200q`, name, t))
		}
		v = withoutClass(v.(*hessian.Map))
		t = &javaType{name: name, arguments: t.arguments, erased: true}
	}
	switch c := f.schema.classes[t.name]; {
	case c != nil && c.isEnum:
		return f.fitEnum(v, t, c)
	case c != nil && len(c.fields) > 0:
		return f.fitObject(v, t, c)
	case c != nil:
		// It may be a map, a list or an interface, and has no field in which a number could be cut.
		return f.fitUndescribed(v, t, false)
	default:
		return f.fitUndescribed(v, t, true)
	}
}

var (
	identifierPattern = regexp.MustCompile(`^[\pL_$][\pL\pN_$]*$`)
	nameField         = []string{"name"}
)

// fitEnum has the direct form only for a name that a probe has confirmed. A definition lists constants by
// toString, and Dubbo 2.7 runs the method with null in the place of an argument that Hessian cannot build.
func (f *fitter) fitEnum(v hessian.Value, t *javaType, c *class) fitted {
	name := hessian.Text(v)
	isConfirmed := f.findings.hasConstant(c, name)
	if !isConfirmed && !identifierPattern.MatchString(name) {
		return mustBe("the name of a constant", t)
	}
	constant := inBothForms(c.constant(name))
	switch {
	case isConfirmed:
	case f.constantFailed:
		constant = inNoForm(newMisfit("is %.100q, and the provider has not confirmed that as a constant of %.200q", name, t))
	default:
		f.unprobed = question{class: c, constant: name}
	}
	if !t.erased {
		constant.converted = form{value: v} // PojoUtils refuses an unknown name
	}
	return constant
}

func (c *class) constant(name string) hessian.Value {
	return &hessian.Object{Class: c.name, Names: nameField, Values: []hessian.Value{hessian.String(name)}}
}

// fitUndescribed is for a class whose fields are not known. Only the provider can build it.
func (f *fitter) fitUndescribed(v hessian.Value, t *javaType, checksNumbers bool) fitted {
	converted := form{v, checkUntyped(v, checksNumbers)}
	switch m, isMap := v.(*hessian.Map); {
	case !t.erased:
	case !f.schema.named[t.name]:
		converted.problem = cmp.Or(converted.problem, notNamed(t.name))
	case isMap:
		converted.value = withClass(m, t)
	default:
		return mustBe("an object", t)
	}
	return fitted{form{problem: newMisfit("has the class %.200q, whose fields the definition does not give", t)}, converted}
}

func withClass(m *hessian.Map, t *javaType) *hessian.Map {
	named := hessian.Entry{Key: hessian.String(classKey), Value: hessian.String(t.name)}
	return &hessian.Map{Type: "java.util.LinkedHashMap", Lazy: m.Lazy, Entries: append(slices.Clip(m.Entries), named)}
}

func withoutClass(m *hessian.Map) *hessian.Map {
	rest := new(hessian.Map)
	for _, entry := range m.All {
		if hessian.Text(entry.Key) != classKey {
			rest.Entries = append(rest.Entries, entry)
		}
	}
	return rest
}

// fitObject makes an object for Hessian, and a map for PojoUtils.
//
// PojoUtils runs initialisers and setters. But it skips a null, cannot build a record, and before
// Dubbo 3.2 skips an inherited field that has no setter. Hessian sets every field that it is given.
// But from Dubbo 3.3 on it runs no initialisers, so it must be given all of them.
func (f *fitter) fitObject(v hessian.Value, t *javaType, c *class) fitted {
	m, ok := asMap(v)
	if !ok {
		return mustBe("an object", t)
	}
	entries := m.Entries
	if m.Lazy != nil {
		entries = m.Lazy.First(len(c.fields) + 1) // one more is enough for a refusal
	}
	count := len(entries)
	object := &hessian.Object{Class: c.name, Names: make([]string, 0, count), Values: make([]hessian.Value, 0, count)}
	converted := &hessian.Map{Type: "java.util.LinkedHashMap", Entries: make([]hessian.Entry, 0, count)}
	all := fitted{form{value: object}, form{value: converted}}
	isBefore32 := f.provider.IsBefore(3, 2)
	hasNull := false
	for _, entry := range entries {
		key := hessian.Text(entry.Key)
		name, fieldType, ok := c.field(key)
		switch {
		case !ok:
			return inNoForm(newMisfit("has the key %.100q, and %.200q has no such field", key, t))
		case slices.Contains(object.Names, name):
			return inNoForm(newMisfit("has two keys for the field %.100q", name))
		case entry.Value == nil:
			hasNull = true
		}
		field := f.fitField(entry.Value, fieldType, t)
		if field.direct.problem != nil && isBefore32 && holdsOnlyScalars(fieldType) {
			field.direct = field.converted
			if typed, isMap := field.direct.value.(*hessian.Map); isMap {
				field.direct.value = &hessian.Map{Lazy: typed.Lazy, Entries: typed.Entries} // Hessian applies them only to a map without a class
			}
		}
		all.include(field, func() string { return "." + key })
		if field.hasNoForm() {
			return all
		}
		object.Names, object.Values = append(object.Names, name), append(object.Values, field.direct.value)
		if name != key {
			entry.Key = hessian.String(name)
		}
		converted.Entries = append(converted.Entries, hessian.Entry{Key: entry.Key, Value: field.converted.value})
	}
	if t.erased {
		all.converted.value = withClass(converted, t)
	}
	all.direct.problem = cmp.Or(all.direct.problem, f.objectProblem(object, c))

	// A definition does not show which fields are inherited, so before Dubbo 3.2 a map may lose any of them.
	needsObject := hasNull || f.natureOf(c) == record || isBefore32 && count > 0
	prefersObject := all.converted.problem != nil || !f.provider.IsAtLeast(3, 2)
	if needsObject || prefersObject && all.direct.problem == nil {
		all.converted = all.direct // PojoUtils leaves an object as it is
	} else {
		f.usesSetters = true
	}
	return all
}

// holdsOnlyScalars finds a field for which Hessian reads the type arguments, and so builds narrow values too.
func holdsOnlyScalars(field *javaType) bool {
	return field != nil && (field.name == "java.util.List" || field.name == "java.util.Map") && len(field.arguments) > 0 &&
		!slices.ContainsFunc(field.arguments, func(t *javaType) bool {
			_, isScalar := scalars[t.name]
			return !isScalar
		})
}

// objectProblem says why Hessian cannot build an object exactly.
func (f *fitter) objectProblem(object *hessian.Object, c *class) *misfit {
	switch nature := f.natureOf(c); {
	case nature == notProbed:
		f.unprobed = question{class: c}
		return nil
	case nature == record && f.provider.IsBefore(3, 3):
		return newMisfit("has the record class %.200q, and Dubbo builds records only from 3.3 on", c.name)
	case nature == notBuildable && (!f.insistsOnDirect || f.provider.IsBefore(3, 3)):
		return newMisfit("has the class %.200q, which the provider could not build with Hessian, as a null, a record or Dubbo before 3.2 needs; it may be abstract, or not Serializable", c.name)
	case nature != record && c.hasFloat && !f.provider.IsBefore(3, 3) && slices.ContainsFunc(object.Names, c.isFloat):
		return errFloatField
	case nature == record, len(object.Names) == len(c.fields), f.provider.IsBefore(3, 3):
		return nil
	default:
		return errIncomplete
	}
}

// isFloat finds a field that Hessian in Dubbo 3.3 sets by writing 8 bytes over its 4, which can crash the JVM.
func (c *class) isFloat(field string) bool {
	return c.fields[field] != nil && c.fields[field].name == "float"
}

var errFloatField = newMisfit("has a float field, which Dubbo 3.3 cannot set safely if the object or one around it has a null or is a record; leave the nulls out")

var errIncomplete = newMisfit("leaves out fields, which Dubbo 3.3 cannot give their initial values if the object or one around it has a null or is a record; send every field, or leave the nulls out")

// fitField applies the type argument of the field's owner. A definition gives a field of type T as
// Object, and does not say in which order a class has its type variables. So only one can be applied.
func (f *fitter) fitField(v hessian.Value, field, owner *javaType) fitted {
	if field == nil || v == nil || len(owner.arguments) == 0 {
		return f.fit(v, field)
	}
	argument, applied := owner.arguments[0].asErased(), false
	var apply func(*javaType) *javaType
	apply = func(t *javaType) *javaType {
		if t.isVariable() || t == field && t.name == objectType.name {
			applied = true
			return argument
		}
		return t.mapInner(apply)
	}
	bound := apply(field)
	switch {
	case applied && len(owner.arguments) > 1:
		return inNoForm(newMisfit("is in %.200q, and the definition does not say which of its type arguments applies", owner))
	case bound == argument && !f.schema.mayLoad(argument) && !owner.erased && f.provider.IsAtLeast(3, 2):
		bound = owner.arguments[0] // this provider finds the class of such a field by itself
	}
	return f.fit(v, bound)
}
