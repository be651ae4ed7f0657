package dubbo

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

func (w *jsonWriter) mapOrGetters(m *hessian.Map, t *javaType, depth int) {
	// A provider puts an object's getters into a HashMap, whose type is empty.
	if w.form == dubbowire.ByGetters && m.Type == "" && !containers[t.name].isMap {
		if name := hessian.Text(hessian.Field(m, classKey)); isClassName(name) || w.schema.named[binaryName(name)] {
			w.getters(m, name, t, depth)
			return
		}
	}
	w.out = append(w.out, '{')
	for _, entry := range m.Entries {
		w.member(entry.Key, entry.Value, t.argument(0), t.argument(1), depth)
	}
	w.out = append(w.out, '}')
}

// getters writes an object of the named class, which the provider has turned into a map.
func (w *jsonWriter) getters(m *hessian.Map, name string, t *javaType, depth int) {
	c := w.classOf(name, t)
	switch {
	case name == "java.util.UUID":
		w.text(uuidText(integerField(m, "mostSignificantBits"), integerField(m, "leastSignificantBits")))
	case name == "java.time.Instant":
		w.text(formatInstant(integerField(m, "epochSecond"), integerField(m, "nano")))
	case name == "java.time.Duration":
		w.text(formatDuration(integerField(m, "seconds"), integerField(m, "nano")))
	case name == "java.time.OffsetDateTime":
		n := func(getter string) int64 { return integerField(m, getter) }
		offset := integerField(hessian.Field(m, "offset"), "totalSeconds")
		w.text(formatDate(n("year"), n("monthValue"), n("dayOfMonth")) + "T" + formatClock(n("hour"), n("minute"), n("second"), n("nano")) + formatOffset(offset))
	case strings.HasPrefix(name, "java.util.Optional") && hessian.Field(m, "present") == hessian.Bool(false):
		w.value(nil, nil, depth)
	case strings.HasPrefix(name, "java.util.Optional"), scalars[name].needsFields, len(m.Entries) == 1 && (c == nil || len(c.fields) > 0):
		w.err = fmt.Errorf("the result has an object of %.200q, and no getter gives its value; call with the header %s: fields", name, ResultHeader)
	default:
		w.out = append(w.out, '{')
		for _, entry := range m.Entries {
			if key := hessian.Text(entry.Key); key != classKey {
				w.member(entry.Key, entry.Value, nil, c.typeOfKey(key), depth)
			}
		}
		w.out = append(w.out, '}')
	}
}

// classOf falls back on the declared class, for a subclass that the definition lacks. It may return nil.
func (w *jsonWriter) classOf(name string, declared *javaType) *class {
	if c := w.schema.classes[name]; c != nil {
		return c
	}
	if c := w.schema.classes[declared.name]; c != nil && (c.isEnum || len(c.fields) > 0) {
		return c
	}
	return nil
}

// typeOfKey takes a nil class, and returns nil if the type is not known.
func (c *class) typeOfKey(key string) *javaType {
	if c == nil {
		return nil
	}
	name, _ := c.field(key)
	return c.fields[name]
}

var constantPattern = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

// object writes what Hessian has written by its fields.
func (w *jsonWriter) object(o *hessian.Object, t *javaType, depth int) {
	c := w.classOf(o.Class, t)
	isBuiltIn := isJDK(o.Class) || strings.HasPrefix(o.Class, hessianPackage)
	switch {
	case o.Class == "java.math.BigInteger":
		w.text(bigIntegerText(o))
	case o.Class == "java.util.UUID" && len(o.Names) == 2: // before Dubbo 2.7.8
		w.text(uuidText(integerField(o, "mostSigBits"), integerField(o, "leastSigBits")))
	case isBuiltIn && len(o.Names) == 1 && slices.Contains([]string{"value", "_value", "name"}, o.Names[0]):
		w.value(o.Values[0], t, depth) // BigDecimal, UUID, a box of a narrow value, an enum, and the like
	case o.Class == hessianPackage+"EnumSetHandler", o.Class == hessianPackage+"EnumSetHandle":
		w.value(hessian.Field(o, "objects"), t, depth)
	case isBuiltIn && !isThrowable(o.Class):
		text := handleText(o, handleDepth)
		if text == "" {
			w.err = fmt.Errorf("the result has an object of %.200q, which JSON cannot carry exactly", o.Class)
		}
		w.text(text)
	// Hessian writes an enum like a class with the one field "name". Without a definition, only the value tells them apart.
	case slices.Equal(o.Names, nameField) && (c != nil && c.isEnum || c == nil && constantPattern.MatchString(hessian.Text(o.Values[0]))):
		w.value(o.Values[0], nil, depth)
	default:
		w.fields(o, c, depth)
	}
}

func (w *jsonWriter) fields(o *hessian.Object, c *class, depth int) {
	w.out = append(w.out, '{')
	// A field that a subclass declares again comes twice, and the one that is not in use is null.
	chosen := make(map[string]int, len(o.Names))
	for i, name := range o.Names {
		if earlier, seen := chosen[name]; !seen || o.Values[earlier] == nil {
			chosen[name] = i
		}
	}
	for i, name := range o.Names {
		isOwnCause := o.Values[i] == hessian.Value(o) && name == "cause" // as in a Throwable that has none
		if chosen[name] == i && !isOwnCause {
			t := c.typeOfKey(name)
			w.member(hessian.String(keyOfField(name, cmp.Or(t, objectType), c)), o.Values[i], nil, t, depth)
		}
	}
	w.out = append(w.out, '}')
}

// keyOfField gives "paid" for the field "boolean isPaid", as its getter would.
func keyOfField(name string, t *javaType, c *class) string {
	bare, ok := strings.CutPrefix(name, "is")
	if !ok || t.name != "boolean" || bare == "" || !unicode.IsUpper(rune(bare[0])) || bare[0] > unicode.MaxASCII {
		return name
	}
	key := strings.ToLower(bare[:1]) + bare[1:]
	if _, taken := c.fields[key]; taken {
		return name
	}
	return key
}

func uuidText(high, low int64) string {
	digits := fmt.Sprintf("%016x%016x", uint64(high), uint64(low))
	return strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-")
}

func bigIntegerText(o *hessian.Object) string {
	var magnitude []byte
	if words, ok := hessian.Field(o, "mag").(*hessian.List); ok {
		for _, word := range words.Items {
			n, _ := hessian.Integer(word)
			magnitude = binary.BigEndian.AppendUint32(magnitude, uint32(n))
		}
	}
	n := new(big.Int).SetBytes(magnitude)
	return n.Mul(n, big.NewInt(integerField(o, "signum"))).String()
}
