package limit

import (
	"container/list"
	"time"
)

const (
	// sparedWrites is how many of a service's latest blocked writes are never cut. Any large
	// transfer blocks for moments.
	sparedWrites = 16
	// maxSilence is how long a client may send nothing of its body while its service is refusing others.
	maxSilence = 5 * time.Second
)

// Stall is a wait for a peer, which may be cut in a shortage. End must follow.
type Stall struct {
	usage *Usage
	bytes int64
	began time.Time
	cut   func()

	// These are guarded by the usage's mutex.
	list    *list.List
	element *list.Element
	wasCut  chan struct{} // nil unless cut has been started, and closed when it has returned
}

// BlockWrite notes a write that waits for its reader, and charges the bytes that wait with it.
// cut must end the wait. It runs on a goroutine of its own.
func (u *Usage) BlockWrite(bytes int64, cut func()) *Stall {
	if u == nil {
		return nil
	}
	s := u.beginStall(&u.blockedWrites, bytes, cut)
	if !u.fits(0, cutShare) {
		u.cutBlockedWrite()
	}
	return s
}

// AwaitClient notes a wait for more of a request's body. cut is as in BlockWrite.
func (u *Usage) AwaitClient(cut func()) *Stall { return u.beginStall(&u.silentClients, 0, cut) }

func (u *Usage) beginStall(kind *list.List, bytes int64, cut func()) *Stall {
	u.mu.Lock()
	defer u.mu.Unlock()
	s := &Stall{usage: u, bytes: bytes, began: time.Now(), cut: cut, list: kind}
	u.addTransfers(0, bytes)
	s.element = kind.PushBack(s)
	return s
}

// End reports whether the wait was cut. If so, it returns after cut has. A nil Stall is never cut.
func (s *Stall) End() (wasCut bool) {
	if s == nil {
		return false
	}
	s.usage.mu.Lock()
	s.list.Remove(s.element)
	done := s.wasCut
	if done == nil {
		s.usage.addTransfers(0, -s.bytes)
	}
	s.usage.mu.Unlock()
	if done != nil {
		<-done
	}
	return done != nil
}

// startCut is called with the usage's mutex held. The bytes are given back at once, so that no
// other write is cut for them.
func (s *Stall) startCut(cause string) {
	s.list.Remove(s.element)
	s.usage.addTransfers(0, -s.bytes)
	s.wasCut = make(chan struct{})
	go func() {
		defer close(s.wasCut)
		s.cut()
		s.usage.onCut(cause)
	}()
}

func (u *Usage) cutBlockedWrite() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.blockedWrites.Len() > sparedWrites {
		oldest(&u.blockedWrites).startCut("its reader has stopped, and " + ErrMemory.Error())
	}
}

// cutSilentClients reports whether there were any.
func (u *Usage) cutSilentClients() (found bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.silentClients.Len() > 0 && time.Since(oldest(&u.silentClients).began) >= maxSilence {
		oldest(&u.silentClients).startCut("its body has stopped arriving, and other requests need the room")
		found = true
	}
	return found
}

func oldest(stalls *list.List) *Stall { return stalls.Front().Value.(*Stall) }
