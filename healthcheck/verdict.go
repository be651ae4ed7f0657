package healthcheck

// Health is the verdict on a check or a service.
type Health string

// The verdicts.
const (
	// Unknown: too few probes have agreed yet.
	Unknown Health = "unknown"
	Passing Health = "passing"
	Failing Health = "failing"
)

// verdict changes its mind only after enough probes in a row agree.
type verdict struct {
	health     Health
	rise, fall int
	passed     bool // the latest probe
	streak     int  // how many in a row have gone that way
}

func (v *verdict) observe(passed bool) {
	if passed != v.passed {
		v.passed, v.streak = passed, 0
	}
	v.streak++
	switch {
	case passed && v.streak >= v.rise:
		v.health = Passing
	case !passed && v.streak >= v.fall:
		v.health = Failing
	}
}
