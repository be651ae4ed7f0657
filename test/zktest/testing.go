package zktest

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Start launches an ensemble that lasts as long as the test.
func Start(t testing.TB, opts Options) *Ensemble {
	t.Helper()
	_, err := Find()
	Need(t, err)
	e, err := Launch(t.TempDir(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Kill)
	return e
}

var shared struct {
	once     sync.Once
	dir      string
	ensemble *Ensemble
	err      error
	chroots  atomic.Int32
}

// Main is TestMain's body for a package that uses Shared.
func Main(m *testing.M) {
	m.Run()
	StopShared()
}

// StopShared ends the server that Shared started, if it did.
func StopShared() {
	if shared.ensemble != nil {
		shared.ensemble.Kill()
	}
	os.RemoveAll(shared.dir)
}

// Shared gives a test an empty chroot on a server that the package's tests share.
// The connect string is addr+chroot.
func Shared(t testing.TB) (addr, chroot string) {
	t.Helper()
	_, err := Find()
	Need(t, err)
	shared.once.Do(func() {
		shared.dir, shared.err = os.MkdirTemp("", "zktest")
		if shared.err == nil {
			shared.ensemble, shared.err = Launch(shared.dir, Options{})
		}
	})
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	addr, chroot = shared.ensemble.ConnectString(), fmt.Sprintf("/test%d", shared.chroots.Add(1))
	Observe(t, addr).Put(chroot, "")
	return addr, chroot
}

// Eventually waits for a condition, for as long as a loaded machine may need.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
