package limit

const (
	// descriptorShare is how many descriptors a service may hold for each that is still free. So the
	// first service that hangs takes fifteen sixteenths, the second as much of the rest, and
	// some always remain.
	descriptorShare = 15
	// fewIdleClients are not worth closing for their memory.
	fewIdleClients = 64
)

// AddIdleClients counts connections of clients that have no request. Their descriptors are as good
// as free, because Process.CloseIdle closes them.
func (l *Limiter) AddIdleClients(n int64) { l.idleClients.Add(n) }

// MayAccept reports whether there is room for another client.
func (l *Limiter) MayAccept() bool {
	return l.inUse() < l.forClients && (l.idleClients.Load() < fewIdleClients || l.Clients.fits(0, admitShare))
}

func (l *Limiter) inUse() int64 { return l.process.InUse() + l.dialing.Load() }

// hasDescriptors reports whether the service is within its share if so many more are taken. It
// keeps one free in any case, so that the ports go on accepting.
func (u *Usage) hasDescriptors(more int64) bool {
	l := u.limiter
	free := l.forClients - l.inUse() + l.idleClients.Load()
	held := u.descriptors.Load()
	return free > 0 && (held == 0 || held <= descriptorShare*(free-more))
}

// BeginDial takes a descriptor for a connection to an instance. Unless it fails, EndDial must follow
// when the dial has ended. The share is checked again, because many requests may be admitted
// before the first of them dials.
func (u *Usage) BeginDial() error {
	l := u.limiter
	l.dialing.Add(1)
	if !u.awaitDescriptors(func() bool { return u.hasDescriptors(0) && l.inUse() <= l.descriptors }) {
		u.EndDial()
		return ErrDescriptors
	}
	return nil
}

// awaitDescriptors closes idle connections until there are enough, and reports whether there are. It
// waits for clients that have not been idle for long enough. A service with at most one request also
// waits for a burst of another's clients to be refused.
func (u *Usage) awaitDescriptors(enough func() bool) bool {
	ok := enough()
	if !ok {
		await(func() bool {
			u.limiter.process.CloseIdle()
			ok = enough()
			return ok || u.Requests() > 1 && !u.hasDescriptors(0)
		})
	}
	return ok
}

// EndDial undoes BeginDial.
func (u *Usage) EndDial() { u.limiter.dialing.Add(-1) }
