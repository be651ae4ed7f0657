//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// family lists a process and its descendants.
func family(t *testing.T, pid int) []int {
	t.Helper()
	parents := map[int]int{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just exited
		}
		afterName := string(stat[1+strings.LastIndexByte(string(stat), ')'):])
		parents[atoi(t, filepath.Base(filepath.Dir(path)))] = atoi(t, strings.Fields(afterName)[1])
	}
	members := []int{pid}
	for i := 0; i < len(members); i++ {
		for child, parent := range parents {
			if parent == members[i] {
				members = append(members, child)
			}
		}
	}
	return members
}

// cpuTime is the user and system time of a process and its descendants. It reads
// their CPU clocks, since /proc counts only in hundredths of a second.
func cpuTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	var total time.Duration
	for _, member := range family(t, pid) {
		var now unix.Timespec
		clock := int32(^member<<3 | 2) // as clock_getcpuclockid(3) makes it
		if err := unix.ClockGettime(clock, &now); err != nil {
			t.Fatalf("read the CPU time of process %d: %v", member, err)
		}
		total += time.Duration(now.Nano())
	}
	return total
}

// exitedChildren is the CPU time of the processes that this one has waited for.
func exitedChildren(t *testing.T) time.Duration {
	var usage unix.Rusage
	must(t, unix.Getrusage(unix.RUSAGE_CHILDREN, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// residentBytes is the memory that a process and its descendants hold now.
func residentBytes(t *testing.T, pid int) int {
	t.Helper()
	total := 0
	for _, member := range family(t, pid) {
		total += 1024 * atoi(t, strings.TrimSuffix(procStatus(t, member, "VmRSS"), " kB"))
	}
	return total
}

func procStatus(t *testing.T, pid int, field string) string {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func atoi(t *testing.T, digits string) int {
	t.Helper()
	n, err := strconv.Atoi(digits)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// cores remembers the cores that this process had before anything was pinned.
var cores struct {
	once sync.Once
	list []string
}

func usableCores(t *testing.T) []string {
	t.Helper()
	cores.once.Do(func() {
		for span := range strings.SplitSeq(procStatus(t, os.Getpid(), "Cpus_allowed_list"), ",") {
			ends := strings.Split(span, "-")
			for core := atoi(t, ends[0]); core <= atoi(t, ends[len(ends)-1]); core++ {
				cores.list = append(cores.list, strconv.Itoa(core))
			}
		}
	})
	if len(cores.list) < 2 {
		t.Fatal("the benchmarks need one core for the server and another for the load")
	}
	return cores.list
}

func serverCore(t *testing.T) string { return usableCores(t)[0] }
func loadCores(t *testing.T) string  { return strings.Join(usableCores(t)[1:], ",") }

// pin confines a process, and whatever it starts, to a list of cores.
func pin(t *testing.T, pid int, cores string) (undo func()) {
	t.Helper()
	set := func(cores string) {
		if out, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", cores, strconv.Itoa(pid)).CombinedOutput(); err != nil {
			t.Errorf("pin process %d: %v\n%s", pid, err, out)
		}
	}
	before := procStatus(t, pid, "Cpus_allowed_list")
	set(cores)
	return func() { set(before) }
}
