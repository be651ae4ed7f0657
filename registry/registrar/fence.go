package registrar

import (
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// An earlier primary may lack the writes of a later one, so it is fenced: it does not take over.
// The PrimaryRecord says who is. A database that swaps roles by itself needs one exception. An
// instance that was seen as a replica of the later primary has those writes, and when it next
// passes its checks, the database has chosen it.
//
// Only the instance's own sidecar can see that, and it keeps it in memory. What it forgets in a
// restart leaves the instance fenced, which loses no write.

// server is what the checks have seen of the instance.
type server struct {
	// refuses says that it runs and refuses its checks, as a replica does.
	refuses bool
	// stops counts how often its port was found closed.
	stops int
}

// fence decides whether an earlier primary may take over. It does no I/O.
type fence struct {
	// latest is the latest record that was read. It makes up for an ensemble that has lost its data.
	latest registry.PrimaryRecord
	// wasReplica says that the server has been a replica, and has not stopped since.
	wasReplica bool
	stops      int
	// rivalSince is when it began to pass its checks while another instance is the primary, or zero.
	rivalSince time.Time
}

// sight is what one pass knows of an exclusive service.
type sight struct {
	addr   registry.Address
	stored registry.PrimaryRecord
	server server
	// passes says that the instance passes its checks, and that nobody has taken it out.
	passes bool
	// listed says that our address has a node, and otherListed that another has.
	listed, otherListed bool
	// swapTime is how long two instances may both pass while their database swaps their roles.
	swapTime time.Duration
	now      time.Time
}

// judge returns the record that is true now, and whether the instance is fenced.
func (f *fence) judge(s sight) (record registry.PrimaryRecord, fenced bool) {
	if s.stored.Changes >= f.latest.Changes {
		f.latest = s.stored
	}
	record = f.latest
	if record.Primary == s.addr && s.otherListed && !s.listed {
		record = record.WithPrimary(registry.Address{}) // the other does not keep the record
	}

	// Two that pass together for long are both writable. So are two of which one is then taken out.
	bothWritable := !f.rivalSince.IsZero() && (s.now.Sub(f.rivalSince) > s.swapTime || record.LeftByOrder())
	switch {
	case s.server.refuses && s.otherListed:
		f.wasReplica = true
	case s.server.stops != f.stops, s.listed, bothWritable:
		f.wasReplica = false
	}
	f.stops = s.server.stops
	if !s.passes || !s.otherListed || !f.wasReplica {
		f.rivalSince = time.Time{}
	} else if f.rivalSince.IsZero() {
		f.rivalSince = s.now
	}
	return record, record.IsFenced(s.addr) && !f.wasReplica
}
