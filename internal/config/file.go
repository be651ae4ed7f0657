package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/base/spelling"
)

// The keys of the file's lists.
const (
	servicesKey  = "services"
	ensemblesKey = "ensembles"
)

// contents is what a file says. top is nil if it is blank.
type contents struct {
	top       layer
	services  []entry
	ensembles []ensembleEntry
}

// belongsIn reports whether a setting may stand in an entry of that list, or at the top if list is empty.
func (s Setting) belongsIn(list string) bool {
	return list == "" || list == servicesKey && s.Group == Host || list == ensemblesKey && isOfEnsemble(s.Group)
}

// entry is one item of a list in the file.
type entry struct {
	layer
	origin string // its file and line
}

// yamlFile reads settings from the nodes of the file at that path. Every scalar
// is taken as the text that was written, so 1.10 stays 1.10 and "80" is 80.
type yamlFile struct {
	path      string
	lookupEnv func(string) (string, bool)
}

func (f yamlFile) read() (contents, error) {
	if f.path == "" {
		return contents{}, nil
	}
	text, err := ReadText(f.path)
	if err != nil {
		return contents{}, fmt.Errorf("--config: %w", err)
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(hideBraces(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return contents{}, f.wrap(err)
		}
		restoreBraces(&document)
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
	switch len(roots) {
	case 0:
		return contents{}, nil
	case 1:
		return f.readTop(roots[0])
	default:
		return contents{}, fmt.Errorf("%s: a second document would be ignored; remove the --- before it", f.at(roots[1]))
	}
}

func (f yamlFile) readTop(root *yaml.Node) (file contents, err error) {
	fields, err := f.fields(root)
	if err != nil {
		return file, err
	}
	services, ensembles := fields[servicesKey], fields[ensemblesKey]
	delete(fields, servicesKey)
	delete(fields, ensemblesKey)
	file.top, err = f.readSettings(root, fields, "")
	if err != nil {
		return file, err
	}
	for _, item := range items(&services) {
		fields, err := f.fields(item)
		if err != nil {
			return file, err
		}
		settings, err := f.readSettings(item, fields, servicesKey)
		if err != nil {
			return file, err
		}
		file.services = append(file.services, entry{settings, f.at(item)})
	}
	for _, item := range items(&ensembles) {
		fields, err := f.fields(item)
		if err != nil {
			return file, err
		}
		name := fields["name"]
		delete(fields, "name")
		settings, err := f.readSettings(item, fields, ensemblesKey)
		if err != nil {
			return file, err
		}
		if resolve(&name).Value == "" {
			return file, fmt.Errorf("%s: this entry has no name; add name: NAME", f.at(item))
		}
		file.ensembles = append(file.ensembles, ensembleEntry{entry: entry{settings, f.at(item)}, name: resolve(&name).Value})
	}
	return file, nil
}

// fields leaves merge keys and repeated keys to the library.
func (f yamlFile) fields(mapping *yaml.Node) (map[string]yaml.Node, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: settings belong here, each as key: value", f.at(mapping))
	}
	var fields map[string]yaml.Node
	if err := mapping.Decode(&fields); err != nil {
		return nil, f.wrap(err)
	}
	return fields, nil
}

func (f yamlFile) readSettings(mapping *yaml.Node, fields map[string]yaml.Node, list string) (layer, error) {
	l := layer{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		place := f.at(keyNode(mapping, key, &value))
		i := slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == key })
		switch {
		case i < 0:
			return nil, fmt.Errorf("%s: unknown key %q; the nearest is %q", place, key, nearestKey(key, list))
		case !Settings[i].belongsIn(list):
			return nil, fmt.Errorf("%s: %s is a setting of the whole sidecar; move it out of %s", place, key, list)
		}
		if err := f.readValue(l, &Settings[i], place+": "+key, resolve(&value)); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", place, key, err)
		}
	}
	return l, nil
}

func (f yamlFile) readValue(l layer, s *Setting, origin string, value *yaml.Node) error {
	single := s.Form == Single || s.Form == Switch
	if value.Kind == yaml.SequenceNode {
		l[s.Name] = given{origin: origin} // an empty list still overrides
	}
	var texts []string
	var unfilled error
	fill := func(text string, place *yaml.Node) string {
		text, err := expand(s, text, f.lookupEnv)
		if err != nil && unfilled == nil {
			unfilled = fmt.Errorf("%s: %s: %w", f.at(place), s.Name, err)
		}
		return text
	}
	for _, item := range items(value) {
		switch {
		case item.Kind == yaml.ScalarNode:
			texts = append(texts, fill(item.Value, item))
		case item.Kind == yaml.MappingNode && strings.ContainsAny(s.Arg, "=:"):
			var pairs map[string]string
			if item.Decode(&pairs) != nil {
				return errors.New("each key must stand once, with one value")
			}
			separator := string(s.Arg[strings.IndexAny(s.Arg, "=:")])
			for _, key := range slices.Sorted(maps.Keys(pairs)) {
				if strings.Contains(key, "${") {
					return errors.New("a key cannot have a variable; only a value can")
				}
				texts = append(texts, key+separator+fill(pairs[key], keyNode(item, key, item)))
			}
		default:
			return errors.New("text belongs here; put quotes around a value that starts with { or holds a colon and a space")
		}
	}
	if s.Name == "zk" || s.Name == "zk-acl" {
		texts = []string{strings.Join(texts, ",")} // one value that is itself a list
	}
	if len(texts) > 1 && single {
		return errors.New("this takes one value, not a list")
	}
	for _, text := range texts {
		l.add(s, origin, f.resolvePath(s, strings.TrimSpace(text)))
	}
	if unfilled != nil {
		l[s.Name] = given{values: texts, origin: origin, unfilled: unfilled}
	}
	if single && value.Kind == yaml.SequenceNode && l[s.Name].values == nil {
		return errors.New("the list is empty; give a value, or remove the key")
	}
	return nil
}

// resolvePath makes a path relative to the file, not to wherever the sidecar was started.
func (f yamlFile) resolvePath(s *Setting, text string) string {
	if (s.Arg != "FILE" && s.Arg != "DIR") || text == "" || text == "system" || isOff(text) || filepath.IsAbs(text) || text[0] == '~' {
		return text
	}
	return filepath.Join(filepath.Dir(f.path), text)
}

func (f yamlFile) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f.path, node.Line) }

func (f yamlFile) wrap(err error) error {
	cause := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
	if strings.HasSuffix(cause, "expected alphabetic or numeric character") {
		cause += `; YAML gives a bare * or & a meaning of its own, so write "*" in quotes`
	}
	return fmt.Errorf("%s: %s", f.path, cause)
}

// items takes one value for a list of one.
func items(node *yaml.Node) []*yaml.Node {
	node = resolve(node)
	all := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		all = slices.Clone(node.Content)
	}
	for i := range all {
		all[i] = resolve(all[i])
	}
	return slices.DeleteFunc(all, isNull)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.IsZero() || node.ShortTag() == "!!null" }

// keyNode finds where a key is written. A merged one is placed at its value.
func keyNode(mapping *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0]
		}
	}
	return value
}

func nearestKey(key, list string) string {
	if key == "name" {
		return "service"
	}
	var keys []string
	for _, s := range Settings {
		if s.belongsIn(list) {
			keys = append(keys, s.Name)
		}
	}
	switch list {
	case "":
		keys = append(keys, servicesKey, ensemblesKey)
	case ensemblesKey:
		keys = append(keys, "name")
	}
	nearest, _ := spelling.Nearest(strings.ReplaceAll(key, "_", "-"), keys)
	return nearest
}
