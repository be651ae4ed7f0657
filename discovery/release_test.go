package discovery

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// memoryStore remembers which services have saved peers.
type memoryStore struct{ services sync.Map }

func (*memoryStore) LoadService(string) SavedService           { return SavedService{} }
func (*memoryStore) SaveNames([]string)                        {}
func (*memoryStore) SaveStaleSince(string, time.Time)          {}
func (*memoryStore) Load() ([]string, []SavedService)          { return nil, nil }
func (*memoryStore) DropPeers(string, map[netip.AddrPort]bool) {}

func (m *memoryStore) SavePeers(name string, _ func() SavedService) {
	m.services.Store(name, true)
}
func (m *memoryStore) DeletePeers(service string) { m.services.Delete(service) }

// watches lists the services' paths under the chroot on which the server keeps a data or
// existence watch. Its report leaves out watches on children.
func (x *tracked) watches() (paths []string) {
	for line := range strings.Lines(x.server.Ask("wchp")) {
		if path, ours := strings.CutPrefix(strings.TrimSpace(line), x.Chroot+"/"); ours && "/"+path != registry.PolicyRoot && "/"+path != registry.TLSRoot {
			paths = append(paths, "/"+path)
		}
	}
	return paths
}

func (x *tracked) awaitFollowed(want ...string) {
	x.t.Helper()
	zktest.Eventually(x.t, "the followed services are "+strings.Join(want, " "), func() bool {
		return slices.EqualFunc(x.catalog.Snapshots(), want, func(snap *catalog.Snapshot, name string) bool { return snap.Name == name })
	})
}

func TestServiceThatLeftTheRegistryIsReleased(t *testing.T) {
	x, store := prepare(t), &memoryStore{}
	x.opts.Hold, x.opts.Store = 10*time.Millisecond, store
	x.Put(provider("127.0.0.1", "weight=1"), "")
	x.Put("/dubbo/idle", "")
	x.Put("/services/user-api/a", springNode("127.0.0.2", "UP"))
	x.Put("/services/watched/a", springNode("127.0.0.3", "UP"))
	x.start("WATCHED")
	for name, want := range map[string]string{"orders": "1", "idle": "", "user-api": "2", "watched": "3"} {
		x.await(name, want)
	}

	x.Put("/services/User-API/a", springNode("127.0.0.4", "UP"))
	for _, dir := range []string{"/services/watched", "/dubbo/orders", "/services/user-api"} {
		x.Remove(dir)
	}
	x.awaitFollowed("idle", "watched")
	if _, err := x.catalog.Peek("orders"); !errors.Is(err, catalog.ErrUnknown) || x.catalog.Snapshot("orders") != nil || len(x.catalog.Collisions()) > 0 {
		t.Errorf("orders gives %v, and the collisions are %v", err, x.catalog.Collisions())
	}
	if _, saved := store.services.Load("orders"); saved {
		t.Error("its peers are still saved")
	}
	if left := x.watches(); len(left) > 0 {
		t.Errorf("the server still watches %q", left)
	}
	x.await("user-api", "4")

	// Nobody asks for it, and it must still be known when an outage begins.
	x.Put(provider("127.0.0.5", "weight=1"), "")
	x.awaitFollowed("User-API", "idle", "orders", "watched")
}

func TestListedServiceTakesTheNameOfOneThatLeft(t *testing.T) {
	for _, successor := range []string{"User-API", "user_api"} {
		t.Run(successor, func(t *testing.T) {
			x := prepare(t)
			x.opts.Hold = time.Hour
			x.Put("/services/user-api/a", springNode("127.0.0.2", "UP"))
			x.start("user-api")
			x.await("user-api", "2")
			x.Remove("/services/user-api")
			x.await("user-api", "")
			x.Put("/services/"+successor+"/a", springNode("127.0.0.4", "UP"))
			x.awaitFollowed(successor)
			x.await("user-api", "4")
		})
	}
}

// The session timeout puts the periodic comparison beyond the tests' own timeout,
// so each step needs an event.
func TestMissingDirectoriesAreSeenWhenCreated(t *testing.T) {
	for _, forbidden := range []string{"", "/dubbo", "/services"} {
		t.Run("forbidden="+forbidden, func(t *testing.T) {
			x := prepare(t)
			x.Put("/dubbo", "")
			x.Put("/services", "")
			if forbidden != "" {
				if _, err := x.Conn.SetACL(x.Chroot+forbidden, zk.WorldACL(zk.PermAll&^zk.PermRead), -1); err != nil {
					t.Fatal(err)
				}
			}
			if forbidden == "/services" {
				x.Put("/dubbo/orders", "")
			} else {
				x.Put("/services/orders", "")
			}
			x.start()
			x.await("orders", "")
			x.Put(provider("127.0.0.1", "weight=1"), "")
			x.await("orders", "1")
			x.Put("/services/orders/a", springNode("127.0.0.2", "UP"))
			x.await("orders", "1 2")
			x.Put(override("127.0.0.1", "disabled=true"), "")
			x.await("orders", "2")
		})
	}
}
