// Package netns finds out that a shared network namespace has died.
//
// When the container that owns a namespace stops, the engine removes the namespace's interfaces,
// and starts that container again in a new one. A process that had joined the old one stays there.
// A container that is only disconnected also loses its interfaces, but its programs still listen.
// A link that is down still exists.
package netns

import (
	"net"
	"slices"
)

// looksToDie is how many looks in a row must agree. A program may restart while its container
// is disconnected.
const looksToDie = 3

// Watch follows this process's network namespace.
type Watch struct {
	// shared says that another program has used the namespace.
	shared bool
	// links has the indexes of the interfaces that have been up and still exist. Others do not
	// count, because the kernel may put unused tunnel devices in every namespace.
	links   []int
	hadLink bool
	// deadLooks counts the latest looks that found the namespace dead.
	deadLooks int
}

// NewWatch takes a first look. shared says that another program is known to belong in the
// namespace, even if it does not listen yet.
func NewWatch(shared bool) *Watch {
	if !shared {
		shared, _ = othersListen() // false if it cannot be known
	}
	w := &Watch{shared: shared}
	w.IsDead()
	return w
}

// IsDead takes another look. Call it every few seconds.
func (w *Watch) IsDead() bool {
	if !w.shared {
		return false
	}
	interfaces, err := net.Interfaces()
	return err == nil && w.observe(interfaces, func() bool {
		others, err := othersListen()
		return err == nil && !others
	})
}

// observe calls isAlone only if no link is left, because that can be slow on a busy host.
func (w *Watch) observe(interfaces []net.Interface, isAlone func() bool) (dead bool) {
	var links []int
	for _, each := range interfaces {
		if each.Flags&net.FlagLoopback == 0 && (each.Flags&net.FlagUp != 0 || slices.Contains(w.links, each.Index)) {
			links = append(links, each.Index)
		}
	}
	w.links = links
	w.hadLink = w.hadLink || len(links) > 0
	if w.hadLink && len(links) == 0 && isAlone() {
		w.deadLooks++
	} else {
		w.deadLooks = 0
	}
	return w.deadLooks >= looksToDie
}
