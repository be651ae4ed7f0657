package config

import (
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/session"
)

// WriteYAML prints the effective settings as a file that --config takes, except
// that secrets are masked.
func (c *Config) WriteYAML(w io.Writer) error {
	top := c.given
	if c.Docker {
		top = top.without(notForContainers...)
	}
	for name, g := range top {
		if g.inURL && len(c.Ensembles) > 1 {
			top = top.without(name) // or the others would inherit it
		}
	}
	root := top.mapping(func(g Group) bool { return g != Host || c.Docker })
	ensembles := &yaml.Node{Kind: yaml.SequenceNode}
	for _, e := range c.ensembleEntries {
		mapping := e.mapping(isOfEnsemble)
		mapping.Content = slices.Insert(mapping.Content, 0, scalar("name"), scalar(e.name))
		ensembles.Content = append(ensembles.Content, mapping)
	}
	if len(ensembles.Content) > 0 {
		root.Content = append(root.Content, scalar(ensemblesKey), ensembles)
	}
	services := &yaml.Node{Kind: yaml.SequenceNode}
	for _, s := range c.Services {
		services.Content = append(services.Content, s.given.mapping(func(g Group) bool { return g == Host }))
	}
	root.Content = append(root.Content, scalar(servicesKey), services)
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(root)
}

// NeedRestart lists the settings in which next differs and that only a new process applies.
func (c *Config) NeedRestart(next *Config) []string {
	var names []string
	for _, s := range Settings {
		fixed := s.Group == ZooKeeper || s.Group == Registry || s.Group == Docker || slices.Contains([]string{"state-dir", "stop-signal", "otlp"}, s.Name)
		newPassword := s.Name == "zk-auth-file" && c.credentials != next.credentials
		changed := !slices.Equal(c.given[s.Name].values, next.given[s.Name].values)
		if s.Name == "zk" { // a reload applies its further registries
			changed = session.SplitRegistries(c.given["zk"].last())[0] != session.SplitRegistries(next.given["zk"].last())[0]
		}
		if newPassword || fixed && changed {
			names = append(names, s.Name)
		}
	}
	return names
}

func (l layer) mapping(wanted func(Group) bool) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range Settings {
		values := l[s.Name].values
		if !wanted(s.Group) || len(values) == 0 {
			continue
		}
		value := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, text := range values {
			value.Content = append(value.Content, scalar(escape(&s, mask(s.Name, text))))
		}
		if s.Form == Single || s.Form == Switch {
			value = value.Content[len(values)-1]
		}
		mapping.Content = append(mapping.Content, scalar(s.Name), value)
	}
	return mapping
}

func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// mask hides the secret in a value that has already been accepted.
func mask(setting, text string) string {
	switch setting {
	case "meta":
		param, _ := parseParam(text)
		return param.String()
	case "check":
		check, _ := healthcheck.Parse(text)
		return check.String()
	case "check-header":
		header, _ := healthcheck.ParseHeader(text)
		return header.String()
	case "zk-acl":
		acl, _ := session.ParseACL(text)
		for i, entry := range acl {
			if user, _, hashed := strings.Cut(entry.ID, ":"); hashed && entry.Scheme != "ip" {
				acl[i].ID = user + ":xxxxx"
			}
		}
		return session.FormatACL(acl)
	default:
		return text
	}
}
