package process

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const canAdopt = true

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if refused, PID 1 adopts them as usual
}

func setOwnName(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // without /proc nobody reads it
}

// ownProgram is the running binary, even after a package has replaced its file.
func ownProgram() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil {
		return running, nil
	}
	return exec.LookPath(os.Args[0])
}

// readTable finds nothing if /proc is missing, or belongs to another PID namespace.
func readTable() (all table) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	files, _ := os.ReadDir("/proc")
	for _, file := range files {
		if pid, err := strconv.Atoi(file.Name()); err == nil {
			if p, ok := readEntry(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

// readEntry parses "PID (NAME) STATE PARENT GROUP SESSION ...". NAME may have any character.
func readEntry(pid int) (entry, bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // empty if it has just exited
	_, rest, _ := strings.Cut(string(stat), "(")
	end := strings.LastIndexByte(rest, ')')
	if end < 0 {
		return entry{}, false
	}
	p := entry{pid: pid, name: rest[:end]}
	var state string
	_, err := fmt.Sscan(rest[end+1:], &state, &p.parent, &p.group, &p.session)
	p.zombie = state == "Z"
	return p, err == nil
}
