package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML would read the braces of ${NAME} as structure in `{version: ${NAME}}`. So they are
// replaced with two Unicode noncharacters while the file is parsed. Variables are filled in
// only after that, so that a value cannot change the structure.
var (
	bracedText   = regexp.MustCompile(`\$\{([^{}\s"',]*)\}`)
	hiddenBraces = strings.NewReplacer("\ufdd0", "{", "\ufdd1", "}")
)

func hideBraces(text []byte) []byte {
	return bracedText.ReplaceAll(text, []byte("$$\ufdd0${1}\ufdd1"))
}

func restoreBraces(node *yaml.Node) {
	node.Value = hiddenBraces.Replace(node.Value)
	for _, child := range node.Content {
		restoreBraces(child)
	}
}

// variable matches the escape $${, or ${NAME}, or any other ${, which is a mistake.
var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

// expand fills in the variables in one value of a setting.
func expand(s *Setting, text string, lookup func(string) (string, bool)) (string, error) {
	if isForShell(s, text) {
		return text, nil
	}
	var err error
	filled := variable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			err = errors.New("write a variable as ${NAME}, with only letters, digits and _ in NAME; for the text ${, write $${")
			return match
		}
		name := strings.Trim(match, "${}")
		value, set := lookup(name)
		if !set {
			err = fmt.Errorf("the variable %s is not set; set it, or write $%s for that text", name, match)
		}
		return value
	})
	if err == nil && s.Form == Single && filled != text && strings.TrimSpace(filled) == "" {
		err = fmt.Errorf("%s is empty; give the variable a value", text) // the default would be used silently
	}
	if err != nil {
		return text, err
	}
	return filled, nil
}

// escape is the reverse of expand.
func escape(s *Setting, text string) string {
	if isForShell(s, text) {
		return text
	}
	return strings.ReplaceAll(text, "${", "$${")
}

func isForShell(s *Setting, text string) bool {
	return s.Name == "check" && strings.HasPrefix(strings.TrimSpace(text), "exec:")
}
