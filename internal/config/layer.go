package config

import (
	"maps"
	"path/filepath"
	"regexp"
	"strings"
)

// layer is what one source says, by the name of the setting.
type layer map[string]given

// given is the text of one setting, and where it was written.
type given struct {
	values []string
	origin string // such as "--port", "ZKSIDECAR_PORT" or "sidecar.yaml:3: port"
	// inURL marks a root that the URL in --zk gave.
	inURL bool
	// unfilled is why a variable could not be filled in. It is an error only for a command
	// that uses the setting, since an operator's shell lacks the sidecar's variables.
	unfilled error
}

// last is the value that counts for a setting that takes one.
func (g given) last() string {
	if len(g.values) == 0 {
		return ""
	}
	return g.values[len(g.values)-1]
}

// add appends text to a setting, split as its form asks. Blank text is ignored.
func (l layer) add(s *Setting, origin, text string) {
	parts := []string{text}
	if s.Form == List {
		parts = strings.Split(text, ",")
	}
	for _, part := range parts {
		part = strings.TrimSpace(part)
		if part != "" {
			l[s.Name] = given{values: append(l[s.Name].values, part), origin: origin}
		}
	}
}

// addLines is add for text that holds all of a setting's values, as a variable or a label does.
func (l layer) addLines(s *Setting, origin, text string) {
	if s.Form != Lines {
		l.add(s, origin, text)
		return
	}
	for line := range strings.SplitSeq(text, "\n") {
		l.add(s, origin, line)
	}
}

// merge combines layers. The last that names a setting gives all of its values.
func merge(layers ...layer) layer {
	top := layer{}
	for _, l := range layers {
		maps.Copy(top, l)
	}
	return top
}

// without returns the layer less some settings.
func (l layer) without(names ...string) layer {
	rest := maps.Clone(l)
	for _, name := range names {
		delete(rest, name)
	}
	return rest
}

func defaultLayer(getenv func(string) string) layer {
	l := layer{}
	for i := range Settings {
		s := &Settings[i]
		if s.Name == "state-dir" {
			l.add(s, "--state-dir", defaultStateDir(getenv))
		}
		l.add(s, "--"+s.Name, s.Default)
	}
	return l
}

func defaultStateDir(getenv func(string) string) string {
	switch systemd, _, _ := strings.Cut(getenv("STATE_DIRECTORY"), ":"); {
	case systemd != "":
		return systemd
	case getenv("XDG_STATE_HOME") != "":
		return filepath.Join(getenv("XDG_STATE_HOME"), "zksidecar")
	case getenv("HOME") != "":
		return filepath.Join(getenv("HOME"), ".local", "state", "zksidecar")
	default:
		return ""
	}
}

// serviceLink matches what Kubernetes puts in NAME_PORT for each Service, and Docker for each
// link. With a Service named zksidecar, that variable is one of ours.
var serviceLink = regexp.MustCompile(`^(tcp|udp|sctp)://`)

// overrides is the environment, with the flags over it.
func (src Sources) overrides() layer {
	env, flags := layer{}, layer{}
	for i := range Settings {
		s := &Settings[i]
		if text := src.getenv(s.Env()); !strings.HasSuffix(s.Env(), "_PORT") || !serviceLink.MatchString(text) {
			env.addLines(s, s.Env(), text)
		}
		for _, flag := range src.Flags {
			if flag.Name == s.Name {
				flags.add(s, "--"+s.Name, flag.Value)
			}
		}
	}
	return merge(env, flags)
}
