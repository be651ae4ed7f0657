package limit

import (
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
)

// memory is one limit that applies to the process, in bytes.
type memory struct{ limit, used int64 }

// cgroupFiles names the files of one version of Linux's control groups. The kernel drops
// cached files and their names before it kills anything, so they do not count as used.
type cgroupFiles struct {
	root, limit, used string
	cached            []string // in memory.stat
}

var cgroupsByController = map[string]cgroupFiles{
	"":       {"sys/fs/cgroup", "memory.max", "memory.current", []string{"active_file", "inactive_file", "slab_reclaimable"}},
	"memory": {"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}},
}

// memoryLimits returns those of the host, and of the process's control group and its
// parents. A file that is missing means that there is no such limit.
func memoryLimits(files fs.FS) (limits []memory) {
	if host := read(files, "proc/meminfo"); strings.Contains(host, "MemAvailable:") {
		total := numberAfter(host, "MemTotal:") << 10
		limits = append(limits, memory{total, total - numberAfter(host, "MemAvailable:")<<10})
	}
	for line := range strings.Lines(read(files, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		if cgroup, ok := cgroupsByController[controller]; ok {
			limits = append(limits, cgroup.limits(files, path.Clean("/"+group))...)
		}
	}
	return limits
}

func (c cgroupFiles) limits(files fs.FS, group string) (limits []memory) {
	for {
		dir := path.Join(c.root, group)
		// "max" is no limit, and version 1 writes that as a number near the largest.
		if limit := number(read(files, dir+"/"+c.limit)); limit > 0 && limit < math.MaxInt64/2 {
			used, stat := number(read(files, dir+"/"+c.used)), read(files, dir+"/memory.stat")
			for _, name := range c.cached {
				used -= numberAfter(stat, name)
			}
			limits = append(limits, memory{limit, used})
		}
		if group == "/" {
			return limits
		}
		group = path.Dir(group)
	}
}

func read(files fs.FS, name string) string {
	text, _ := fs.ReadFile(files, name)
	return string(text)
}

// number returns 0 for anything else.
func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// numberAfter finds a line that begins with the word name.
func numberAfter(text, name string) int64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return number(words[1])
		}
	}
	return 0
}
