package dubbo

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/registry"
)

var testDefinition = &registry.Definition{
	Methods: map[string][][]string{"find": {{"long"}, {"a.B.Order"}, {"long", "int"}}, "save": {{"a.B.Order"}}},
	Classes: map[string]registry.Class{
		"a.B.Order": {Fields: map[string]string{"isPaid": "boolean", "state": "a.State", "parts": "java.util.List<a.B.Order>", "by": "java.util.Map<java.lang.Long,float[]>"}},
		"a.State":   {Constants: []string{"OPEN"}},
	},
}

// encode returns the types and the arguments that a provider would get.
func encode(method, types, body string) (sentTypes hessian.Value, arguments []hessian.Value, err error) {
	request, err := ParseRequest(method, types, []byte(body))
	if err != nil {
		return nil, nil, err
	}
	call, err := request.To("a.B", new(registry.Instance), testDefinition)
	if err != nil {
		return nil, nil, err
	}
	return call.generic.Arguments[1], call.generic.Arguments[2].(*hessian.List).Items, nil
}

func TestArgumentsKeepTheirValue(t *testing.T) {
	for _, c := range []struct {
		types, value string
		want         hessian.Value
	}{
		{"", "2147483647", hessian.Int(2147483647)},
		{"", "-2147483649", hessian.Long(-2147483649)},
		{"", "9223372036854775808", hessian.String("9223372036854775808")},
		{"", "0.1", hessian.Double(0.1)},
		{"", "0.10", newDecimal("0.10")},
		{"", "0.1000000000000000001", newDecimal("0.1000000000000000001")},
		{"", "1e400", newDecimal("1e400")},
		{"", `"\u8ba2\ud83d\ude00\ufffd\\"`, hessian.String("订😀\ufffd\\")},
		{"long", "1", hessian.Long(1)},
		{"java.lang.Long", "null", nil},
		{"double", "1", hessian.Double(1)},
		{"float", "0.1", hessian.Double(float32(0.1))},
		{"java.math.BigDecimal", "9007199254740993", newDecimal("9007199254740993")},
		{"java.math.BigDecimal", "1.0", newDecimal("1.0")},
		{"byte[]", "[255, -1]", hessian.Binary{255, 255}},
		{"java.util.Date", `"1970-01-01T01:00:00.5+01:00"`, hessian.Date(500)},
		{"java.util.Set<java.lang.Long>", "[1]", &hessian.List{Items: []hessian.Value{hessian.Long(1)}}},
	} {
		if _, got, err := encode("m", c.types, "["+c.value+"]"); err != nil || !reflect.DeepEqual(got[0], c.want) {
			t.Errorf("%s as %q: got %#v, %v; want %#v", c.value, c.types, got, err, c.want)
		}
	}
}

func TestKeysOfAResultCanBeSentBack(t *testing.T) {
	for keyType, key := range map[string]hessian.Value{
		"java.lang.Boolean": hessian.Bool(true), "java.util.Date": hessian.Date(1700000000123),
		"java.lang.Long": hessian.Long(7), "java.lang.String": hessian.String("true"), "java.lang.Integer": nil,
	} {
		result, _ := toJSON(&hessian.Map{Entries: []hessian.Entry{{Key: key}}})
		_, got, err := encode("m", "java.util.Map<"+keyType+", a.V>", "["+string(result)+"]")
		if err != nil || got[0].(*hessian.Map).Entries[0].Key != key {
			t.Errorf("%s with keys of %s: got %v, %v", result, keyType, got, err)
		}
	}
}

func TestOverloads(t *testing.T) {
	for _, c := range []struct{ method, types, body, want string }{
		{"find", "", "[1, 2]", `["long","int"]`},
		{"find", "a.B$Order", "[{}]", `["a.B$Order"]`},
		{"save", "", `[{"paid":true}]`, "null"},
		{"m", "java.util.Map<a.K, a.V>[], a.B.Order", "[[], {}]", `["java.util.Map[]","a.B$Order"]`},
	} {
		types, _, err := encode(c.method, c.types, c.body)
		if got, _ := toJSON(types); err != nil || string(got) != c.want+"\n" {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestWrongCallsAreRefusedWithTheCause(t *testing.T) {
	for _, c := range []struct{ method, types, body, want string }{
		{"m", "", "", "not JSON"},
		{"m", "", "[1] 2", "at byte 5"},
		{"m", "", "{}", "must be an array"},
		{"m", "", "[\"\xff\"]", "not UTF-8"},
		{"m", "", `["\ud83d"]`, "surrogate"},
		{"m", "", `[[{"cl\u0061ss":"a.B"}]]`, `the key "class"`},
		{"m", "", `[{"a":1,"a":2}]`, `"a" twice`},
		{"m", "", "[1e1001]", "exponent"},
		{"m", "", strings.Repeat("[", 102) + strings.Repeat("]", 102), "nested more than 100"},
		{"m", "", "[" + strings.Repeat("0,", hessian.MaxValues) + "0]", "more than 2000000 values"},
		{"m", "int", "[]", "names 1 types"},
		{"m", "in t", "[1]", "no Java type"},
		{"m", "byte", "[128]", "from -128 to 127"},
		{"m", "long", "[9223372036854775808]", "whole number"},
		{"m", "float", "[1e39]", "32-bit"},
		{"m", "double", `["0x10"]`, "64-bit"},
		{"m", "char", `["😀"]`, "one UTF-16"},
		{"m", "java.lang.String", "[1]", "a string"},
		{"m", "java.math.BigDecimal", `["1e999999999"]`, "a number"},
		{"m", "byte[]", `["?"]`, "base64"},
		{"m", "java.util.Date", `["2026-01-01T00:00:00.0001Z"]`, "milliseconds"},
		{"find", "", "[1]", `choose "find(a.B.Order)" or "find(long)"`},
		{"save", "", "[]", `the method is "save(a.B.Order)"`},
		{"save", "", `[{"parts":[{},{"state":"X"}]}]`, `argument 1, at "parts[1].state", must be one of ["OPEN"]`},
		{"save", "", `[{"by":{"x":[]}}]`, `at "by.x", must be a whole number`},
		{"save", "", `[{"unknown":true}]`, "no such field"},
	} {
		_, _, err := encode(c.method, c.types, c.body)
		if _, ok := errors.AsType[*proxyerr.Error](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s(%s) %.40s: got %v, want %s", c.method, c.types, c.body, err, c.want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("save", "", `[{"isPaid":true,"parts":[{"by":{"1":[0.5]}}]}]`)
	f.Add("m", "java.util.List<byte[]>, char", `[["AA=="], "\n"]`)
	f.Add("m", "", `[{"a":[1,-2.50,1e3,"\u00e9"]}, null]`)
	f.Fuzz(func(t *testing.T, method, types, body string) {
		_, arguments, err := encode(method, types, body)
		if _, refused := errors.AsType[*proxyerr.Error](err); refused {
			return
		}
		var want []json.RawMessage
		if err != nil || json.Unmarshal([]byte(strings.TrimPrefix(body, byteOrderMark)), &want) != nil || len(want) != len(arguments) {
			t.Fatalf("got %d arguments and %v; encoding/json finds %d", len(arguments), err, len(want))
		}
		decoded, err := hessian.NewDecoder(hessian.Append(nil, &hessian.List{Items: arguments})).Decode()
		if text, _ := toJSON(decoded); err != nil || !json.Valid(text) {
			t.Errorf("they come back as %s, %v", text, err)
		}
	})
}

func TestProviderThatNeedsTypesGetsThem(t *testing.T) {
	provider := &registry.Instance{DubboExport: registry.DubboExport{NeedsTypes: true}}
	send := func(method, body string) (*Call, error) {
		request, err := ParseRequest(method, "", []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		return request.To("a.B", provider, testDefinition)
	}
	for _, c := range []struct {
		method, body string
		want         []hessian.Value
	}{{"save", "[{}]", []hessian.Value{hessian.String("a.B$Order")}}, {"undefined", "[]", nil}} {
		call, err := send(c.method, c.body)
		if err != nil || !reflect.DeepEqual(call.generic.Arguments[1], &hessian.List{Type: "[string", Items: c.want}) {
			t.Errorf("%s: got %+v, %v", c.method, call, err)
		}
	}
	if _, err := send("undefined", "[1]"); err == nil || !strings.Contains(err.Error(), TypesHeader) {
		t.Errorf("without types: %v", err)
	}
}
