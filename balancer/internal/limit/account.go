package limit

import "sync"

// Account is what one request has charged to its service, from any goroutine. A nil Account counts nothing.
type Account struct {
	usage *Usage

	mu     sync.Mutex
	bytes  int64
	closed bool
}

// NewAccount returns an empty Account. Close must follow.
func (u *Usage) NewAccount() *Account { return &Account{usage: u} }

// GrowTo is Usage.Take for what the account lacks of size.
func (a *Account) GrowTo(size int64) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	missing := size - a.bytes
	a.mu.Unlock()
	if missing <= 0 {
		return nil
	}
	if err := a.usage.Take(missing); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += missing
	if a.closed {
		a.set(0)
	}
	return nil
}

// Set is Usage.Charge for a size that is in use already.
func (a *Account) Set(size int64) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.set(size)
	}
}

// Close gives back all bytes, also those that another goroutine is still taking.
func (a *Account) Close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.set(0)
}

func (a *Account) set(size int64) {
	a.usage.Charge(size - a.bytes)
	a.bytes = size
}
