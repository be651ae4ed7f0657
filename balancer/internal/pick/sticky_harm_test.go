package pick

import (
	"testing"
	"time"
)

// stickyFleet has three instances, whose cookies are 1 to 3.
type stickyFleet struct {
	*Set
	now time.Time
}

func newStickyFleet() *stickyFleet {
	members := make([]Member, 3)
	for i := range members {
		members[i] = Member{Instance: new(Instance), Weight: 1, Cookie: uint64(i + 1)}
	}
	return &stickyFleet{NewService(1, func(Change) {}).NewSet(members, true, Rules{Sticky: true}), epoch}
}

// send reports whether the request has gone to its client's instance, where it gets that result.
func (f *stickyFleet) send(req Request, result Result) (stayed bool) {
	m := f.members[f.Draw(f.now, req)]
	if m.Cookie != req.Cookie {
		result = Answered
	}
	try := f.Begin(m.Instance, f.now, req, true, time.Second)
	f.now = f.now.Add(50 * time.Millisecond)
	try.End(f.now, result)
	if result == NoAnswer {
		try.Unanswered(f.now)
	}
	return m.Cookie == req.Cookie
}

func TestUnansweredRequestsMoveOnlyTheirOwnClient(t *testing.T) {
	f := newStickyFleet()
	for sent := 0; f.send(Request{Cookie: 1, Client: 7}, NoAnswer); sent++ {
		if sent == 40 {
			t.Fatal("the client stays with an instance that never answers")
		}
	}
	if !f.send(Request{Cookie: 1, Client: 8}, Answered) {
		t.Error("another client has moved")
	}
}

func TestUnansweredRequestsOfAnUnknownClientMoveNoOther(t *testing.T) {
	f := newStickyFleet()
	for range 40 {
		f.send(Request{Cookie: 1}, NoAnswer)
	}
	if !f.send(Request{Cookie: 1, Path: 1}, Answered) {
		t.Error("another client has moved")
	}
}

func TestAVisitorsWrongPathsMoveNoStickyClient(t *testing.T) {
	f := newStickyFleet()
	for i := range uint64(100) {
		f.send(Request{Cookie: 1 + i%3, Client: 1 + i%3}, Answered)
	}
	for path := range uint64(12) {
		f.send(Request{Cookie: 1, Path: 1 + path}, NotFound)
		f.send(Request{Cookie: 2, Client: 2}, Answered)
	}
	f.now = f.now.Add(2 * stickyOutlierTime)
	if !f.send(Request{Cookie: 1, Client: 1}, Answered) {
		t.Error("another client has moved")
	}
}
