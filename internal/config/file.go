package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/base/yamlfile"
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
	yamlfile.File
	lookupEnv func(string) (string, bool)
}

func (f yamlFile) read() (contents, error) {
	if f.File == "" {
		return contents{}, nil
	}
	text, err := ReadText(string(f.File))
	if err != nil {
		return contents{}, fmt.Errorf("--config: %w", err)
	}
	root, err := f.Parse(hideBraces(text))
	if root == nil {
		return contents{}, err
	}
	restoreBraces(root)
	return f.readTop(root)
}

func (f yamlFile) readTop(root *yaml.Node) (file contents, err error) {
	fields, err := f.Fields(root, "settings")
	if err != nil {
		return file, err
	}
	services, ensembles := take(&fields, servicesKey), take(&fields, ensemblesKey)
	file.top, err = f.readSettings(fields, "")
	if err != nil {
		return file, err
	}
	for _, item := range yamlfile.Items(services) {
		fields, err := f.Fields(item, "settings")
		if err != nil {
			return file, err
		}
		settings, err := f.readSettings(fields, servicesKey)
		if err != nil {
			return file, err
		}
		file.services = append(file.services, entry{settings, f.At(item)})
	}
	for _, item := range yamlfile.Items(ensembles) {
		fields, err := f.Fields(item, "settings")
		if err != nil {
			return file, err
		}
		name := take(&fields, "name").Value
		settings, err := f.readSettings(fields, ensemblesKey)
		if err != nil {
			return file, err
		}
		if name == "" {
			return file, f.Errorf(item, "this entry has no name; add name: NAME")
		}
		file.ensembles = append(file.ensembles, ensembleEntry{entry: entry{settings, f.At(item)}, name: name})
	}
	return file, nil
}

// take removes a key from the fields, and returns its value. That of a missing key is empty.
func take(fields *[]yamlfile.Field, key string) *yaml.Node {
	i := slices.IndexFunc(*fields, func(field yamlfile.Field) bool { return field.Key == key })
	if i < 0 {
		return new(yaml.Node)
	}
	value := (*fields)[i].Value
	*fields = slices.Delete(*fields, i, i+1)
	return value
}

func (f yamlFile) readSettings(fields []yamlfile.Field, list string) (layer, error) {
	l := layer{}
	for _, field := range fields {
		key, place := field.Key, f.At(field.Place)
		i := slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == key })
		switch {
		case i < 0:
			return nil, fmt.Errorf("%s: unknown key %q; the nearest is %q", place, key, nearestKey(key, list))
		case !Settings[i].belongsIn(list):
			return nil, fmt.Errorf("%s: %s is a setting of the whole sidecar; move it out of %s", place, key, list)
		}
		if err := f.readValue(l, &Settings[i], place+": "+key, field.Value); err != nil {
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
			unfilled = fmt.Errorf("%s: %s: %w", f.At(place), s.Name, err)
		}
		return text
	}
	for _, item := range yamlfile.Items(value) {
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
	return filepath.Join(filepath.Dir(string(f.File)), text)
}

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
