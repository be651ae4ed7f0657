package admin

import (
	"encoding"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/internal/api"
)

type apiDocument struct {
	Paths      map[string]map[string]yaml.Node
	Components struct{ Schemas map[string]apiSchema }
}

type apiSchema struct {
	Ref        string      `yaml:"$ref"`
	AllOf      []apiSchema `yaml:"allOf"`
	Type       string
	Required   []string
	Properties map[string]apiSchema
	Items      *apiSchema
	Enum       []api.Phase
}

func readAPIDocument(t *testing.T) (doc apiDocument) {
	if err := yaml.Unmarshal([]byte(openAPIDocument), &doc); err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIHasEveryRouteAndItsGuard(t *testing.T) {
	type guards struct {
		Local bool   `yaml:"x-local"`
		Users string `yaml:"x-users"`
	}
	users := map[access]string{control: "allowed", credentials: "allowed-if-credentials"}
	served, described := map[string]guards{}, map[string]guards{}
	for _, rt := range serverOn("127.0.0.1:8055").routes() {
		served[strings.TrimSuffix(rt.pattern, "{$}")] = guards{rt.access != anyone, users[rt.access]}
	}
	for path, item := range readAPIDocument(t).Paths {
		delete(item, "parameters")
		for method, node := range item {
			var operation guards
			if err := node.Decode(&operation); err != nil {
				t.Fatal(err)
			}
			described[strings.ToUpper(method)+" "+path] = operation
		}
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("routes, and their guards (-served +described):\n%s", diff)
	}
}

func TestOpenAPISchemasAreTheReplies(t *testing.T) {
	doc := readAPIDocument(t)
	for name, reply := range map[string]reflect.Type{
		"Error": reflect.TypeFor[api.Error](), "Status": reflect.TypeFor[api.Status](), "Services": reflect.TypeFor[api.Services](),
		"Service": reflect.TypeFor[api.Service](), "Reloaded": reflect.TypeFor[api.Reloaded](), "Lease": reflect.TypeFor[api.Lease](),
		"LockStatus": reflect.TypeFor[coordination.LockStatus](), "Count": reflect.TypeFor[api.Count](), "IDs": reflect.TypeFor[api.IDs](),
		"TargetGroup": reflect.TypeFor[targetGroup](), "TopRow": reflect.TypeFor[api.TopRow](), "Request": reflect.TypeFor[recent.Request](),
	} {
		doc.compare(t, name, doc.Components.Schemas[name], reply)
	}
	if diff := cmp.Diff(api.Phases, doc.Components.Schemas["HostService"].Properties["phase"].Enum); diff != "" {
		t.Errorf("phases:\n%s", diff)
	}
}

// resolve follows $ref and folds in allOf.
func (doc apiDocument) resolve(schema apiSchema) apiSchema {
	if schema.Ref != "" {
		return doc.resolve(doc.Components.Schemas[path.Base(schema.Ref)])
	}
	schema.Properties = maps.Clone(schema.Properties)
	for _, part := range schema.AllOf {
		part = doc.resolve(part)
		schema.Required = slices.Concat(schema.Required, part.Required)
		maps.Copy(schema.Properties, part.Properties)
	}
	return schema
}

func (doc apiDocument) compare(t *testing.T, where string, schema apiSchema, typ reflect.Type) {
	schema = doc.resolve(schema)
	switch {
	case typ.Kind() == reflect.Pointer:
		doc.compare(t, where, schema, typ.Elem())
	case schema.Type != jsonType(typ):
		t.Errorf("%s is described as %q, and is %s", where, schema.Type, jsonType(typ))
	case schema.Type == "array":
		doc.compare(t, where+"[]", *schema.Items, typ.Elem())
	case typ.Kind() == reflect.Struct && schema.Type == "object":
		for _, field := range reflect.VisibleFields(typ) {
			name, omitted, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous || !field.IsExported() || name == "-" {
				continue
			}
			if required := omitted == ""; slices.Contains(schema.Required, name) != required {
				t.Errorf("%s.%s: required should be %v", where, name, required)
			}
			doc.compare(t, where+"."+name, schema.Properties[name], field.Type)
			delete(schema.Properties, name)
		}
		for name := range schema.Properties {
			t.Errorf("%s.%s is described, and never sent", where, name)
		}
	}
}

func jsonType(typ reflect.Type) string {
	switch kind := typ.Kind(); {
	case kind == reflect.String, typ.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.Slice:
		return "array"
	case kind == reflect.Struct, kind == reflect.Map:
		return "object"
	case kind == reflect.Float64:
		return "number"
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return "integer"
	default:
		return typ.String()
	}
}
