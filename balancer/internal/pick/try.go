package pick

import "time"

// Result is how a try ended.
type Result uint8

// The results of a try.
const (
	// Answered: a response began, and its status is no error.
	Answered Result = iota
	// NotFound: its status is 404. That is a ClientError, unless the peers serve the path.
	NotFound
	// ClientError: its status blames the client. Refusing is quicker than working, so its
	// time is no measure for an instance that works.
	ClientError
	// ServerError: its status blames the server.
	ServerError
	// NoAnswer: the instance got the request, and gave no usable response.
	NoAnswer
	// Abandoned: the try ended for a reason that is not the instance's failure, as when
	// the client left. It shows only that the instance had not answered by then.
	Abandoned
	// NotSent: the instance did not get the request, or declined it.
	NotSent
)

func (r Result) failed() bool { return r == ServerError || r == NoAnswer }

// Try is one attempt on one instance. End must follow.
type Try struct {
	set           *Set
	instance      *Instance
	began         time.Time
	firstEvent    uint64 // of the history
	path, client  uint64
	tunnel, probe bool
}

// Begin notes a try. first says that it is the request's first, and connectTimeout is the
// longest that it can take to connect.
func (set *Set) Begin(in *Instance, now time.Time, req Request, first bool, connectTimeout time.Duration) Try {
	s := set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if first {
		s.budget.request(now)
	}
	in.ejection.drawn(now, connectTimeout)
	probe := false
	if !req.Tunnel {
		s.requests++
		s.open++
		s.history.add(event{instance: in, began: true}, now)
		probe = set.noteBegin(in, now, req)
	}
	return Try{set, in, now, s.history.count, req.Path, req.Client, req.Tunnel, probe}
}

// End reports the try, and whether that has cleared the instance of its ejections.
func (t Try) End(now time.Time, result Result) (cleared bool) {
	s := t.set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	t.instance.accepts = result != NotSent
	if !t.tunnel {
		s.open--
		t.set.noteEnd(t, now, result)
		s.history.add(event{instance: t.instance, result: result, took: now.Sub(t.began), path: t.path}, now)
	}
	return result <= ServerError && t.instance.ejection.succeeded(t.began)
}

// FailedLate reports that a try which ended as Answered or ClientError has failed after all: its
// response was cut, or ended with a gRPC status that blames the server.
func (t Try) FailedLate(now time.Time) {
	s := t.set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	t.set.noteLateFailure(t, now)
	s.history.markFailed(t.instance)
}

// Eject reports that the instance could not be reached, or did not answer at all. It returns
// the length of the ejection that this starts, if any.
func (t Try) Eject(now time.Time) time.Duration {
	s := t.set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.instance.ejection.failed(t.began, now)
}

// Unanswered is Eject for a request that no other instance has got, and that may itself be the
// cause. It takes several in a row, and they move only their own sticky clients.
func (t Try) Unanswered(now time.Time) time.Duration {
	s := t.set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.instance.outlier.answered.After(t.began) {
		return 0
	}
	return t.instance.ejection.addUnanswered(t.client, t.began, now)
}
