// Package guide runs the commands of a Markdown page as they are written, each on the
// host that its prompt names, and compares what they print with what the page shows.
// Use it only under rig.OnOwnHost.
package guide

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// page is what a reader takes from the fenced blocks of a Markdown file.
type page struct {
	steps []step
	files map[string]string // by name
}

// step is one command of a console block.
type step struct {
	heading, host, command string
	output                 []string
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	prompt      = regexp.MustCompile(`^(\w*)\$ (.*)`)
	// A block is a file if its first line ends with a comment that names it.
	fileName = regexp.MustCompile(`^.*(?:#|//) (\w+\.\w+)\n`)
)

func readPage(t *testing.T, path string) page {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	p := page{files: map[string]string{}}
	for section := range strings.SplitSeq(string(text), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range fencedBlock.FindAllStringSubmatch(section, -1) {
			language, content := block[1], block[2]
			if name := fileName.FindStringSubmatch(content); name != nil {
				p.files[name[1]] = content
			} else if language == "console" {
				p.steps = append(p.steps, parseSteps(t, heading, content)...)
			}
		}
	}
	if len(p.steps) == 0 {
		t.Fatalf("%s has no commands", path)
	}
	return p
}

func parseSteps(t *testing.T, heading, block string) (steps []step) {
	for line := range strings.Lines(block) {
		line = strings.TrimSuffix(line, "\n")
		if typed := prompt.FindStringSubmatch(line); typed != nil {
			steps = append(steps, step{heading: heading, host: typed[1], command: typed[2]})
			continue
		}
		if len(steps) == 0 {
			t.Fatalf("a console block begins without a prompt: %s", line)
		}
		if last := &steps[len(steps)-1]; strings.HasSuffix(last.command, `\`) {
			last.command += "\n" + line
		} else {
			last.output = append(last.output, line)
		}
	}
	return steps
}
