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
	mayDial := func() bool { return u.hasDescriptors(0) && l.inUse() <= l.descriptors }
	if !mayDial() {
		// Waiting helps only if clients are in the way that have not been idle for long enough.
		await(func() bool {
			l.process.CloseIdle()
			return mayDial() || !u.hasDescriptors(0)
		})
		if !mayDial() {
			u.EndDial()
			return ErrDescriptors
		}
	}
	return nil
}

// EndDial undoes BeginDial.
func (u *Usage) EndDial() { u.limiter.dialing.Add(-1) }
