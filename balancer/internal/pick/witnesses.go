package pick

import "slices"

// The requests of sticky clients are no random sample: one client can send all of its own to a page
// that is broken everywhere. So where clients are sticky, an instance counts as sick only while
// several clients wait in vain for a good answer from it.

const (
	// enoughWitnesses is how many.
	enoughWitnesses = 6
	// enoughRepeats is how many further tries one client needs, for the instance to count as sick for it alone.
	enoughRepeats = 3
)

// witness is a client that has had no good answer since the instance's last one.
type witness struct {
	client, path uint64 // of its latest try
	repeats      int
}

type witnesses struct {
	list  [enoughWitnesses]witness
	count int
}

// noteWitness ignores a try for the path of an earlier one, unless a peer has lately served that path.
func (set *Set) noteWitness(in *Instance, req Request) {
	w, h := &in.outlier.witnesses, &set.service.history
	earlier := w.list[:w.count]
	if slices.ContainsFunc(earlier, func(e witness) bool { return e.path == req.Path }) {
		if peer := h.atPeer(in, req.Path); peer.result != Answered || peer.took > h.slowAfter() {
			return
		}
	}
	if same := w.find(req.Client); same != nil {
		same.path = req.Path
		same.repeats++
		return
	}
	w.list[w.count] = witness{client: req.Client, path: req.Path}
	w.count++
}

func (w *witnesses) find(client uint64) *witness {
	for i := range w.count {
		if client != 0 && w.list[i].client == client {
			return &w.list[i]
		}
	}
	return nil
}

// isWitnessed reports whether an instance's trouble is known to be more than one client's or one path's.
func (set *Set) isWitnessed(o *outlier) bool {
	return !set.Sticky || o.witnesses.count == enoughWitnesses
}

// keepsFailing reports whether the instance lets this very client down again and again.
func (w *witnesses) keepsFailing(client uint64) bool {
	found := w.find(client)
	return found != nil && found.repeats >= enoughRepeats
}
