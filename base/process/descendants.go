package process

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// entry is one row of the system's table of processes.
type entry struct {
	pid, parent, group, session int
	name                        string
	zombie                      bool
}

// table lists the system's processes. It is empty where they cannot be listed.
type table []entry

// descendants lists the processes below root that are in our session, so not those that
// called setsid. It leaves out each process that skip accepts, and all below it.
func (t table) descendants(root int, skip func(entry) bool) (found []entry) {
	session, _ := unix.Getsid(0) // never fails for the caller
	byParent := map[int][]entry{}
	for _, p := range t {
		byParent[p.parent] = append(byParent[p.parent], p)
	}
	var visit func(entry)
	visit = func(parent entry) {
		below := byParent[parent.pid]
		delete(byParent, parent.pid) // the rows are not from one moment, so they could form a cycle
		for _, p := range below {
			if skip(p) {
				continue
			}
			// A parent that has left may never collect its zombie.
			if p.session == session && (!p.zombie || parent.session == session) {
				found = append(found, p)
			}
			visit(p)
		}
	}
	visit(entry{pid: root, session: session})
	return found
}

func skipNone(entry) bool { return false }

// signal sends sig once to each target. A process group that has only targets gets it as
// a group, which also reaches a process that was forked after the table was read.
func (t table) signal(targets []entry, sig syscall.Signal) {
	others := map[int]int{} // how many members of each group are not targets
	for _, p := range t {
		others[p.group]++
	}
	for _, p := range targets {
		others[p.group]--
	}
	sent := map[int]bool{}
	for _, p := range targets {
		to := p.pid
		if others[p.group] == 0 && p.group > 1 { // kill gives -1 and 0 other meanings
			to = -p.group
		}
		if !sent[to] {
			sent[to] = true
			_ = syscall.Kill(to, sig) // it has just exited, or belongs to another user
		}
	}
}

// tree is a command and its descendants. The watchdog is the command's parent and adopts
// its orphans, so they are exactly the processes below the watchdog.
type tree struct{ watchdog, command int }

func (tr tree) members(all table, skip func(entry) bool) []entry {
	if !canAdopt { // only the process group can tell whose an orphan is
		return slices.DeleteFunc(slices.Clone(all), func(p entry) bool { return p.group != tr.command || skip(p) })
	}
	return all.descendants(tr.watchdog, skip)
}

// signal sends sig to every member but the one with the id except. Where processes cannot be
// listed, it signals the command's group.
func (tr tree) signal(sig syscall.Signal, except int) {
	all := readTable()
	if len(all) == 0 {
		_ = syscall.Kill(-tr.command, sig) // fails only if the group is empty
		return
	}
	// An inner zksidecar gets the signal, and stops its own command in the right order.
	members := tr.members(all, func(p entry) bool { return p.name == watchdogName && sig != syscall.SIGKILL })
	all.signal(slices.DeleteFunc(members, func(p entry) bool { return p.pid == except }), sig)
}

// empty counts zombies. So if the watchdog calls it, and collects none meanwhile, a
// process cannot hide by forking and exiting while the table is read.
func (tr tree) empty() bool {
	all := readTable()
	if len(all) == 0 {
		return syscall.Kill(-tr.command, 0) != nil
	}
	return len(tr.members(all, skipNone)) == 0
}
