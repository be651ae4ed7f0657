package limit

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

const mb = 1 << 20

var longPoll = Cost{Descriptors: 2, Bytes: 20 << 10}

// machine is a process whose descriptors and limits a test sets.
type machine struct {
	*Limiter
	inUse, idle, runtimeLimit int64
}

func newMachine(descriptors, goMemLimit int64, files map[string]string) *machine {
	m, root := &machine{runtimeLimit: goMemLimit}, fstest.MapFS{}
	for path, text := range files {
		root[path] = &fstest.MapFile{Data: []byte(text)}
	}
	m.Limiter = New(Process{
		Descriptors: descriptors,
		InUse:       func() int64 { return m.inUse },
		CloseIdle: func() {
			if m.idle > 0 && !m.MayAccept() {
				m.addIdle(-1)
			}
		},
		Files: root,
		SetMemoryLimit: func(limit int64) int64 {
			if limit >= 0 {
				m.runtimeLimit = limit
			}
			return m.runtimeLimit
		},
	})
	return m
}

func (m *machine) addIdle(n int64) {
	m.inUse += n
	m.idle += n
	m.AddIdleClients(n)
}

func (m *machine) newUsage() *Usage { return m.NewUsage(func(string) {}) }

// fill admits long polls until one is refused, or most are open.
func (m *machine) fill(u *Usage, most int64) error {
	for u.Requests() < most {
		if err := u.Admit(longPoll, 0); err != nil {
			return err
		}
		m.inUse += 2
	}
	return nil
}

func TestHungServicesLeaveDescriptorsForOthers(t *testing.T) {
	m := newMachine(1024, math.MaxInt64, nil)
	for _, least := range []int64{380, 20, 1} {
		u := m.newUsage()
		if err := m.fill(u, 1024); !errors.Is(err, ErrDescriptors) || u.Requests() < least || !m.MayAccept() {
			t.Errorf("a service got %d requests, then %v, with %d descriptors in use", u.Requests(), err, m.inUse)
		}
	}
}

// All requests are admitted before the first of them dials.
func TestBurstOfIdleClientsLeavesDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(256, math.MaxInt64, nil)
		for m.MayAccept() {
			m.addIdle(1)
		}
		hung := m.newUsage()
		for m.idle > 0 && hung.Admit(longPoll, 0) == nil {
			m.addIdle(-1)
			m.inUse++
		}
		for range hung.Requests() {
			if hung.BeginDial() == nil {
				m.inUse++
				hung.EndDial()
			} else {
				m.inUse--
				hung.Release(longPoll)
			}
		}
		m.addIdle(-m.idle)
		if err := m.fill(m.newUsage(), 2); err != nil || hung.Requests() < 70 || !m.MayAccept() {
			t.Errorf("beside %d hung requests and %d descriptors: %v", hung.Requests(), m.inUse, err)
		}
	})
}

func TestTenThousandLongPollsFit(t *testing.T) {
	m := newMachine(23_000, 512*mb, nil)
	if err := m.fill(m.newUsage(), 10_000); err != nil {
		t.Error(err)
	}
}

func TestMemoryLimits(t *testing.T) {
	type files = map[string]string
	const v1, v2, limit, half, full = "sys/fs/cgroup/memory/", "sys/fs/cgroup/", "1000000000\n", "800000000\n", "999000000\n"
	for name, c := range map[string]struct {
		files files
		low   bool
	}{
		"no limit": {files{"proc/self/cgroup": "0::/\n", v2 + "memory.max": "max\n", v2 + "memory.current": full}, false},
		"room":     {files{"proc/self/cgroup": "0::/\n", v2 + "memory.max": limit, v2 + "memory.current": half}, false},
		"full":     {files{"proc/self/cgroup": "0::/\n", v2 + "memory.max": limit, v2 + "memory.current": full}, true},
		"full of cached files": {files{
			"proc/self/cgroup": "0::/\n", v2 + "memory.max": limit, v2 + "memory.current": full, v2 + "memory.stat": "anon 1\ninactive_file 500000000\n",
		}, false},
		"full of cached names of files": {files{
			"proc/self/cgroup": "0::/\n", v2 + "memory.max": limit, v2 + "memory.current": full, v2 + "memory.stat": "slab_reclaimable 500000000\n",
		}, false},
		"a full parent": {files{
			"proc/self/cgroup": "0::/pod/app\n", v2 + "pod/app/memory.max": "max\n", v2 + "pod/memory.max": limit, v2 + "pod/memory.current": full,
		}, true},
		"version 1 in Docker": {files{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/abc\n", v1 + "memory.limit_in_bytes": limit, v1 + "memory.usage_in_bytes": full,
		}, true},
		"a full host": {files{"proc/meminfo": "MemTotal: 4000000 kB\nMemFree: 1 kB\nMemAvailable: 3000 kB\n"}, true},
	} {
		m := newMachine(1<<20, math.MaxInt64, c.files)
		u := m.newUsage()
		if err := m.fill(u, 3000); errors.Is(err, ErrMemory) != c.low || u.Requests() < 100 {
			t.Errorf("%s: %d requests, then %v", name, u.Requests(), err)
		}
	}
}

func TestRuntimeIsToldOfAContainersLimitWhileThatIsNear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, _ := runtimeMemory()
		m := newMachine(1024, math.MaxInt64, map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": fmt.Sprint(3 * held)})
		if m.FreeMemory() != minBudget && held < 10*mb || m.runtimeLimit > 3*held+reservedMemory {
			t.Errorf("with %d bytes held, the runtime's limit is %d", held, m.runtimeLimit)
		}
		delete(m.process.Files.(fstest.MapFS), "sys/fs/cgroup/memory.max")
		time.Sleep(time.Second)
		m.Refresh()
		if m.runtimeLimit != math.MaxInt64 {
			t.Errorf("without a container's limit, the runtime's is still %d", m.runtimeLimit)
		}
	})
}

// The requests were cheap when they were admitted.
func TestOldestBlockedWritesAreCutBeforeOtherServicesStarve(t *testing.T) {
	m := newMachine(1<<20, 128*mb, nil)
	slow := m.newUsage()
	var stalls []*Stall
	for range 1000 {
		stalls = append(stalls, slow.BlockWrite(mb/4, func() {}))
	}
	if err := m.newUsage().Take(8 * mb); err != nil || m.FreeMemory() < 0 {
		t.Errorf("another service got %v, and %d bytes are free", err, m.FreeMemory())
	}
	var cut []bool
	for _, s := range stalls {
		cut = append(cut, s.End())
	}
	if kept := slices.Index(cut, false); kept < 700 || kept > 800 || slices.Contains(cut[kept:], true) || slow.bytes.Load() != 0 {
		t.Errorf("the first write that was not cut is number %d, and %d bytes are left", kept, slow.bytes.Load())
	}
}

func TestFewBlockedWritesAreNeverCut(t *testing.T) {
	u := newMachine(1024, mb, nil).newUsage()
	first := u.BlockWrite(mb, func() {})
	for range sparedWrites - 1 {
		u.BlockWrite(mb, func() {})
	}
	if first.End() {
		t.Error("it was cut")
	}
}

func TestTakeWaitsForRoomButNotAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newMachine(1024, 128*mb, nil).newUsage()
		var takers sync.WaitGroup
		for range 10 {
			takers.Go(func() {
				if err := u.Take(20 * mb); err != nil {
					t.Error(err)
				}
				time.Sleep(100 * time.Millisecond)
				u.Charge(-20 * mb)
			})
		}
		takers.Wait()
		began := time.Now()
		for range 10 {
			if err := u.Take(100 * mb); !errors.Is(err, ErrMemory) {
				t.Errorf("got %v", err)
			}
		}
		if waited := time.Since(began); waited != roomWait {
			t.Errorf("ten refusals took %v", waited)
		}
	})
}

func TestSilentClientIsCutOnlyWhenItsServiceIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(256, math.MaxInt64, nil)
		u := m.newUsage()
		_ = m.fill(u, 1)
		silent := u.AwaitClient(func() {})
		time.Sleep(time.Hour)
		_ = m.fill(u, 50)
		if silent.End() {
			t.Error("it was cut while there was room")
		}
		silent = u.AwaitClient(func() {})
		time.Sleep(maxSilence)
		recent := u.AwaitClient(func() {})
		_ = m.fill(u, 1000)
		if !silent.End() || recent.End() {
			t.Error("the wrong client was cut")
		}
	})
}

// Tunnels that have been accepted hold descriptors until they are refused, a moment later.
func TestBurstOnAnotherPortRefusesNoCallToAQuietService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(256, math.MaxInt64, nil)
		var burstEnds time.Time
		m.process.InUse = func() int64 {
			if time.Now().Before(burstEnds) {
				return m.forClients
			}
			return m.forClients - 10
		}
		quiet := m.newUsage()
		burstEnds = time.Now().Add(roomWait / 2)
		if err := quiet.Admit(longPoll, 0); err != nil {
			t.Fatal(err)
		}
		burstEnds = time.Now().Add(roomWait / 2)
		if err := quiet.BeginDial(); err != nil {
			t.Fatal(err)
		}
	})
}
