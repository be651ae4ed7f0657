package pick

import "time"

// Saved is what a new process must know of an instance, to treat it as the old one did. JSON carries it.
type Saved struct {
	EjectedFor time.Duration `json:"ejected_for,omitempty"`
	EjectedAt  time.Time     `json:"ejected_at,omitzero"`
	Doubtful   bool          `json:"doubtful,omitempty"`
	Accepts    bool          `json:"accepts,omitempty"`

	Cause    Cause         `json:"cause,omitempty"`
	Released Cause         `json:"released,omitempty"`
	Level    int           `json:"level,omitempty"`
	Marked   time.Time     `json:"marked,omitzero"`
	Since    time.Time     `json:"since,omitzero"`
	SlowTime time.Duration `json:"slow_time,omitempty"`
	// Evidence is that of failures, slowness and 404s.
	Evidence [3]float64 `json:"evidence,omitzero"`

	// Without its past, an instance that has become slow would count as one that always was.
	Times     [timeBuckets]float64 `json:"times"`
	Tries     float64              `json:"tries"`
	Answers   float64              `json:"answers"`
	Failed    float64              `json:"failed"`
	NotFound  float64              `json:"not_found"`
	Halved    time.Time            `json:"halved"`
	InTime    int                  `json:"in_time"`
	Working   float64              `json:"working"`
	UsualTime time.Duration        `json:"usual_time"`
}

// Save leaves out a verdict that holds only for some sticky clients.
func (s *Service) Save(in *Instance) Saved {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, o, p := &in.ejection, &in.outlier, &in.outlier.past
	saved := Saved{
		EjectedFor: e.period, EjectedAt: e.since, Doubtful: e.doubtful, Accepts: in.accepts,
		Times: p.times, Tries: p.tries, Answers: p.answers, Failed: p.failed, NotFound: p.notFound, Halved: p.halved, InTime: p.inTime,
		Working: o.working, UsualTime: o.usualTime,
	}
	if o.reported {
		saved.Cause, saved.Released, saved.Level = o.cause, o.released, o.level
		saved.Marked, saved.Since = o.marked, o.since
		saved.SlowTime = o.slowTime
		saved.Evidence = [...]float64{o.failures.sum, o.slowness.sum, o.notFound.sum}
	}
	return saved
}

// Restore is for an instance that has had no try.
func (s *Service) Restore(in *Instance, saved Saved) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.accepts = saved.Accepts
	in.ejection = ejection{period: saved.EjectedFor, since: saved.EjectedAt, doubtful: saved.Doubtful}
	in.outlier = outlier{
		past: past{
			times: saved.Times, tries: saved.Tries, answers: saved.Answers, failed: saved.Failed, notFound: saved.NotFound,
			halved: saved.Halved, inTime: saved.InTime,
		},
		working: saved.Working, usualTime: saved.UsualTime,
	}
	if saved.Level <= 0 || max(saved.Cause, saved.Released) > Hung { // the second is a cause of a later release
		return
	}
	o := &in.outlier
	o.cause, o.released, o.level = saved.Cause, saved.Released, min(saved.Level, len(probeAfter))
	o.marked, o.since = saved.Marked, saved.Since
	o.slowTime = saved.SlowTime
	o.failures.sum, o.slowness.sum, o.notFound.sum = saved.Evidence[0], saved.Evidence[1], saved.Evidence[2]
	o.reported = true
	o.witnesses.count = enoughWitnesses
}
