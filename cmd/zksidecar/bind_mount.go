package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// mount is a line of Linux's mountinfo. Its paths keep the escapes of that file.
type mount struct {
	source mountSource
	point  string
}

// mountSource is a path within one file system.
type mountSource struct{ device, path string }

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// isBindMounted reports whether the file itself is mounted, here or in the container of a
// process that we can see. Such a mount keeps the old file when a new one takes its name.
func isBindMounted(name string) bool {
	source, ok := sourceOf(name)
	if !ok {
		return false
	}
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	seen := map[string]bool{}
	for _, process := range processes {
		namespace, err := os.Readlink(process + "/ns/mnt") // another user's is hidden, but its mounts are not
		if err == nil && seen[namespace] {
			continue
		}
		mounts := readMounts(process)
		if slices.ContainsFunc(mounts, func(m mount) bool { return m.source == source }) {
			return true
		}
		seen[namespace] = len(mounts) > 0
	}
	return false
}

// sourceOf says how a mount of the file would be listed.
func sourceOf(name string) (source mountSource, ok bool) {
	name, err := filepath.Abs(name)
	if err == nil {
		name, err = filepath.EvalSymlinks(name)
	}
	if err != nil {
		return source, false
	}
	longest := 0
	for _, m := range readMounts("/proc/self") {
		rest, err := filepath.Rel(m.point, mountEscapes.Replace(name))
		if err == nil && filepath.IsLocal(rest) && len(m.point) >= longest { // a later mount covers an earlier one
			longest = len(m.point)
			source = mountSource{m.source.device, filepath.Join(m.source.path, rest)}
		}
	}
	return source, longest > 0
}

// readMounts finds nothing for a process that has exited, or on another system than Linux.
func readMounts(process string) (mounts []mount) {
	text, _ := os.ReadFile(process + "/mountinfo")
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			mounts = append(mounts, mount{mountSource{fields[2], fields[3]}, fields[4]})
		}
	}
	return mounts
}
