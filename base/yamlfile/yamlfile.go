// Package yamlfile reads YAML that a person has written. Each error names the file and the line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is the name that errors begin with.
type File string

// Parse returns the root of the one document in a text, or nil if the text has no value.
func (f File) Parse(text []byte) (*yaml.Node, error) {
	roots, err := parse(text)
	if err != nil {
		line, cause := explain(text, err)
		return nil, fmt.Errorf("%s:%d: %s", f, line, cause)
	}
	if len(roots) == 0 {
		return nil, nil
	}
	if len(roots) > 1 {
		return nil, f.Errorf(roots[1], "a second document would be ignored; remove the --- before it")
	}
	if node, cause := findMisread(roots[0], splitLines(text)); node != nil {
		return nil, f.Errorf(node, "%s", cause)
	}
	return roots[0], nil
}

func parse(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !IsNull(root) {
			roots = append(roots, root)
		}
	}
}

// At gives FILE:LINE.
func (f File) At(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f, node.Line) }

// Errorf is an error at a node.
func (f File) Errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.At(node), fmt.Errorf(format, args...))
}

// Field is one key of a mapping.
type Field struct {
	Key string
	// Place is where the key is written. A merged key is placed at its value.
	Place, Value *yaml.Node
}

// Fields lists the keys of a mapping in alphabetical order, with those that << merges in. An
// empty value has none. what says what belongs in the mapping, such as "settings".
func (f File) Fields(mapping *yaml.Node, what string) ([]Field, error) {
	if IsNull(mapping) {
		return nil, nil
	}
	if mapping.Kind != yaml.MappingNode {
		return nil, f.Errorf(mapping, "%s belong here, each as key: value, with a space after the colon", what)
	}
	places := map[string]*yaml.Node{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolve(pair[0])
		if key.Kind != yaml.ScalarNode || IsNull(key) {
			return nil, f.Errorf(key, "this key is not text; put quotes around it")
		}
		if first := places[key.Value]; first != nil {
			return nil, f.Errorf(key, "%.80q is already on line %d; give it once", key.Value, first.Line)
		}
		places[key.Value] = key
	}
	var values map[string]yaml.Node
	if err := mapping.Decode(&values); err != nil {
		return nil, f.Errorf(mapping, "%s", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	var fields []Field
	for _, key := range slices.Sorted(maps.Keys(values)) {
		field := Field{Key: key, Place: places[key], Value: resolve(new(values[key]))}
		if field.Place == nil {
			field.Place = field.Value
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// Items lists the items that have a value. It takes one value for a list of one.
func Items(node *yaml.Node) []*yaml.Node {
	all := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		all = slices.Clone(node.Content)
	}
	for i := range all {
		all[i] = resolve(all[i])
	}
	return slices.DeleteFunc(all, IsNull)
}

// IsNull reports whether a node has no value.
func IsNull(node *yaml.Node) bool { return node.IsZero() || node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
