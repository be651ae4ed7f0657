package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/configuration.md")

func TestReferenceEqualsTheCode(t *testing.T) {
	const page, heading = "../../docs/configuration.md", "## Reference\n"
	var want strings.Builder
	for i, s := range Settings {
		if i == 0 || Settings[i-1].Group != s.Group {
			fmt.Fprintf(&want, "\n### %s\n\n| Flag | Default | Meaning |\n|---|---|---|\n", s.Group)
		}
		name, value := strings.TrimSpace("--"+s.Name+" "+s.Arg), ""
		if s.Form == List || s.Form == Lines {
			name += " ..."
		}
		if s.Default != "" {
			value = "`" + s.Default + "`"
		}
		fmt.Fprintf(&want, "| `%s` | %s | %s |\n", name, value, strings.ReplaceAll(s.Usage, "*", `\*`))
	}
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	intro, got, _ := strings.Cut(string(text), heading)
	if *update {
		err = os.WriteFile(page, []byte(intro+heading+want.String()), 0o600)
	} else if got != want.String() {
		t.Error("docs/configuration.md is out of date; run go test ./internal/config -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
