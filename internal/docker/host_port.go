package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/zksidecar/zksidecar/base/sockdiag"
)

// The engine reserves no port for a container on the host's network, so its labels could name that of
// any program. The kernel knows the cgroup of each listening socket, and a container's cgroup has its
// ID in its name. The container gets no service, and so no check, unless the port is its own.

// Listener is a socket that listens on the port of a container on the host's network.
type Listener struct {
	Addr  netip.Addr `json:"addr"`
	Owner Owner      `json:"owner"`
}

// Owner says whose a Listener is.
type Owner string

// The owners.
const (
	ThisContainer Owner = "this"
	OtherProgram  Owner = "other"
	UnknownOwner  Owner = "unknown"
)

// errNotListening is no mistake: the container's program may be starting.
var errNotListening = errors.New("nothing listens on its port where callers can reach it")

// checkOwnsPort counts each listener that a check or a caller could reach. host is the advertised
// address, unless the sidecar is to choose it.
func (c Container) checkOwnsPort(port uint16, host netip.Addr) error {
	var owners []Owner
	for _, l := range c.Listeners {
		if !l.Addr.IsLoopback() || l.Addr == host {
			owners = append(owners, l.Owner)
		}
	}
	switch {
	case slices.Contains(owners, OtherProgram):
		return fmt.Errorf("the host's port %d belongs to another program", port)
	case slices.Contains(owners, UnknownOwner):
		return fmt.Errorf("the sidecar cannot see whose port %d is. It needs Linux 5.8 with cgroup v2, and in a container `--cgroupns host`; "+
			"or else list the service in the sidecar's settings", port)
	case len(owners) == 0:
		return errNotListening
	default:
		return nil
	}
}

// findListeners is empty unless the container is on the host's network. The caller holds mu.
func (w *Watcher) findListeners(c Container) (listeners []Listener) {
	port, err := c.port()
	if !c.NetworkMode.IsHost() || err != nil {
		return nil
	}
	sockets, err := sockdiag.Listeners(port)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return c.Listeners // our own shortage says nothing about the port
	} else if err != nil {
		return []Listener{{Owner: UnknownOwner}}
	}
	for _, socket := range sockets {
		l := Listener{Addr: socket.Local, Owner: OtherProgram}
		if path := w.cgroups.path(socket.Cgroup); path == "" {
			l.Owner = UnknownOwner
		} else if strings.Contains(path, c.ID) {
			l.Owner = ThisContainer
		}
		listeners = append(listeners, l)
	}
	return listeners
}

// followListeners looks at each port again, because no event tells of a socket.
func (w *Watcher) followListeners() (changed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, c := range w.containers {
		if listeners := w.findListeners(c); !slices.Equal(listeners, c.Listeners) {
			c.Listeners = listeners
			w.containers[id] = c
			changed = true
		}
	}
	return changed
}

// cgroups finds a cgroup by its ID, which is the inode number of its directory.
type cgroups struct {
	root  string
	paths map[uint64]string
}

// cgroupRoot is where the host's cgroups of version 2 are, or empty.
func cgroupRoot() string {
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(dir + "/cgroup.controllers"); err == nil {
			return dir
		}
	}
	return ""
}

// path is empty for a cgroup that this process cannot see.
func (c *cgroups) path(id uint64) string {
	if c.paths[id] != "" || id == 0 {
		return c.paths[id]
	}
	c.paths = map[uint64]string{}
	_ = filepath.WalkDir(c.root, func(path string, entry fs.DirEntry, err error) error { // any cgroup may go meanwhile
		if err == nil && entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				c.paths[info.Sys().(*syscall.Stat_t).Ino] = path
			}
		}
		return nil
	})
	return c.paths[id]
}
