package dubbo

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

// A provider builds an argument in two steps. Hessian builds each object that names its class. In a
// generic call, Dubbo's PojoUtils then converts the remaining maps and lists to the parameter's type.
// Each step changes some values without an error. So each value is checked here, and is made in two
// forms, of which only those that are exact can be used.

// fitted is a value in the forms that its type allows.
type fitted struct {
	// direct needs only Hessian. It is for a typed call, and for the fields of an object.
	direct form
	// converted passes through PojoUtils too.
	converted form
}

// form is a value, or the reason why it cannot be sent in that way.
type form struct {
	value   hessian.Value
	problem *misfit
}

func inBothForms(v hessian.Value) fitted { return fitted{form{value: v}, form{value: v}} }

func inNoForm(problem *misfit) fitted { return fitted{form{problem: problem}, form{problem: problem}} }

func (f fitted) hasNoForm() bool { return f.direct.problem != nil && f.converted.problem != nil }

// include takes over the problems of a value inside this one. step is called only if there are any.
func (f *fitted) include(inner fitted, step func() string) {
	if inner.hasNoForm() {
		*f = inNoForm(inner.converted.problem.inside(step()))
	}
	if f.direct.problem == nil && inner.direct.problem != nil {
		f.direct.problem = inner.direct.problem.inside(step())
	}
	if f.converted.problem == nil && inner.converted.problem != nil {
		f.converted.problem = inner.converted.problem.inside(step())
	}
}

// misfit is a value that does not fit its type.
type misfit struct {
	path    string // within the argument, such as ".lines[0].count"
	problem string
}

func newMisfit(format string, args ...any) *misfit {
	return &misfit{problem: fmt.Sprintf(format, args...)}
}

func mustBe(what string, t *javaType) fitted {
	return inNoForm(newMisfit("must be %s, to fit %.200q", what, t))
}

func (m *misfit) inside(step string) *misfit { return &misfit{step + m.path, m.problem} }

// refusal is for the argument with that index.
func (m *misfit) refusal(index int) error {
	if m.path == "" {
		return badCall("argument %d %s", index+1, m.problem)
	}
	return badCall("argument %d, at %.200q, %s", index+1, strings.TrimPrefix(m.path, "."), m.problem)
}

// fitter makes the arguments for one provider. It leaves the parsed JSON as it is.
type fitter struct {
	schema   *schema
	provider *registry.DubboExport
	findings *findings
	// insistsOnDirect says to try the direct form of a class that the probes could not build. That may be a
	// record, so it applies from Dubbo 3.3 on. Dubbo 2.7 would run the method with null.
	insistsOnDirect bool
	// constantFailed says that a probe has not found a constant. No other is then asked about.
	constantFailed bool
	// typesAreProbed says that neither a definition nor the caller has given the types.
	typesAreProbed bool

	// usesSetters says that the converted form has a map in the place of an object.
	usesSetters bool
	// unprobed is something of which more must be known, before what has been made can be used.
	unprobed question

	// A lazy value is made again when it is written. natures has what the findings said the first time, so that
	// it comes out the same, and lazy has the lazy values inside it, which need no second check.
	natures []knownNature
	lazy    map[lazyKey]fitted
}

type knownNature struct {
	class  *class
	nature nature
}

// lazyKey is enough, because a value has one place, and that has one type.
type lazyKey struct {
	value  hessian.Value
	erased bool
}

func (f *fitter) natureOf(c *class) nature {
	for _, known := range f.natures {
		if known.class == c {
			return known.nature
		}
	}
	found := f.findings.natureOf(c)
	f.natures = append(f.natures, knownNature{c, found})
	return found
}

// jdkEnums are the usual ones. Any other is known as an enum only from a definition.
var jdkEnums = []string{"java.time.DayOfWeek", "java.time.Month", "java.time.temporal.ChronoUnit", "java.util.concurrent.TimeUnit", "java.math.RoundingMode"}

var errNoType = newMisfit("has a type that is not known")

func (f *fitter) fit(v hessian.Value, t *javaType) fitted {
	if t == nil || !isLazy(v) {
		return f.fitByType(v, t)
	}
	key := lazyKey{v, t.erased}
	if f.lazy == nil {
		f.lazy = map[lazyKey]fitted{}
	}
	if _, ok := f.lazy[key]; !ok {
		f.lazy[key] = f.fitByType(v, t)
	}
	return f.lazy[key]
}

func (f *fitter) fitByType(v hessian.Value, t *javaType) fitted {
	switch {
	case t == nil:
		return fitted{form{problem: errNoType}, form{v, checkUntyped(v, true)}}
	case v == nil && !t.isPrimitive():
		return inBothForms(nil)
	case t.isOpen():
		return f.fitOpen(v, t)
	}
	if scalar, ok := scalars[t.String()]; ok {
		return f.fitScalar(v, t, scalar)
	}
	switch container := containers[t.name]; {
	case t.item != nil:
		return f.fitArray(v, t)
	case container.isMap && container.class != "":
		return f.fitMap(v, t, container)
	case container.class != "":
		return f.fitCollection(v, t, container)
	case isJDK(t.name) && f.schema.classes[t.name] == nil && !slices.Contains(jdkEnums, t.name):
		return inNoForm(newMisfit("has the type %.200q, which JSON cannot carry exactly", t))
	default:
		return f.fitOwn(v, t)
	}
}

// fitOpen is for a type such as Object, which gets what the JSON has.
func (f *fitter) fitOpen(v hessian.Value, t *javaType) fitted {
	switch v.(type) {
	case *hessian.List:
		return f.fit(v, &javaType{name: "java.util.List"})
	case *hessian.Map:
		if hessian.Field(v, classKey) != nil {
			return f.fitOwn(v, t)
		}
		return f.fit(v, &javaType{name: "java.util.Map"})
	default:
		return inBothForms(v)
	}
}

// checkUntyped looks for what a provider would change in a value whose types are not known.
func checkUntyped(v hessian.Value, checksNumbers bool) *misfit {
	switch v := v.(type) {
	case *hessian.List:
		for i, item := range v.All {
			if wrong := checkUntyped(item, checksNumbers); wrong != nil {
				return wrong.inside(indexStep(i))
			}
		}
	case *hessian.Map:
		for _, entry := range v.All {
			key := hessian.Text(entry.Key)
			if key == classKey {
				return errClassKey
			}
			if wrong := checkUntyped(entry.Value, checksNumbers); wrong != nil {
				return wrong.inside("." + key)
			}
		}
	default:
		if checksNumbers && isCutByInt(v) {
			return newMisfit("is %.40s, which the provider would cut if its type is int, and that type is not known; send the number as a string, "+
				"or have the provider publish its definition, or, outside your own classes, name the parameters' types in %s", numberText(v), TypesHeader)
		}
	}
	return nil
}

// isCutByInt reports whether a parsed value is a number that an int cannot hold.
func isCutByInt(v hessian.Value) bool {
	switch v := v.(type) {
	case hessian.Double:
		return float64(v) != math.Trunc(float64(v))
	case hessian.Long, *hessian.Object:
		return true
	default:
		return false
	}
}
