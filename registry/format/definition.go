package format

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/zksidecar/zksidecar/registry"
)

// definitionType is one type in a definition's node. Where a type refers to another, Dubbo 3
// gives its name. Dubbo 2.7 gives the whole type the first time, and afterwards a "$ref"
// with the JSONPath of that place.
type definitionType struct {
	Name       string                    `json:"type"`
	Ref        string                    `json:"$ref"`
	Enums      []string                  `json:"enums"`
	Items      []definitionType          `json:"items"`
	Properties map[string]definitionType `json:"properties"`
}

func (t *definitionType) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Name)
	}
	type plain definitionType
	return json.Unmarshal(data, (*plain)(t))
}

// collect adds the type, and those inside it, under their JSONPaths.
func (t *definitionType) collect(byPath map[string]*definitionType, path string) {
	byPath[path] = t
	for i := range t.Items {
		t.Items[i].collect(byPath, path+".items["+strconv.Itoa(i)+"]")
	}
	for name, property := range t.Properties {
		property.collect(byPath, path+".properties."+name)
	}
}

// ParseDefinition reads the node that registry.Layout.Definition names. Its error quotes
// nothing, because the node also holds the provider's token.
func ParseDefinition(data []byte) (*registry.Definition, error) {
	var node struct {
		Methods []struct {
			Name           string   `json:"name"`
			ParameterTypes []string `json:"parameterTypes"`
			ReturnType     string   `json:"returnType"`
		} `json:"methods"`
		Types []definitionType `json:"types"`
	}
	if json.Unmarshal(data, &node) != nil {
		return nil, errors.New("the node is not the JSON of a service's definition")
	}
	definition := &registry.Definition{Methods: map[string][]registry.Method{}, Classes: map[string]registry.Class{}}
	for _, method := range node.Methods {
		definition.Methods[method.Name] = append(definition.Methods[method.Name], registry.Method{Parameters: method.ParameterTypes, Result: method.ReturnType})
	}
	byPath := map[string]*definitionType{}
	for i := range node.Types {
		node.Types[i].collect(byPath, "$.types["+strconv.Itoa(i)+"]")
	}
	for _, t := range byPath {
		// Dubbo 2.7 leaves a class empty where it is inside itself.
		if _, seen := definition.Classes[t.Name]; t.Name == "" || seen && len(t.Enums)+len(t.Properties) == 0 {
			continue
		}
		class := registry.Class{Constants: t.Enums, Fields: map[string]string{}}
		for name, property := range t.Properties {
			class.Fields[name] = property.Name
			if byPath[property.Ref] != nil {
				class.Fields[name] = byPath[property.Ref].Name
			}
		}
		definition.Classes[t.Name] = class
	}
	return definition, nil
}
