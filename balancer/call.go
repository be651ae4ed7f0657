package balancer

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
)

const (
	// maxRetries is how often a request is sent again after some of it went out.
	maxRetries = 2
	// maxTurnedAway is how often a request is sent again after an instance declined it.
	maxTurnedAway = 5
	// maxPasses is how often a request may come through this process. Services that
	// copy incoming headers to their own calls bring it back a second time in earnest.
	maxPasses = 3
)

// call is the way of one request or tunnel to an instance. All the rules of
// drawing, retrying and ejecting are here, for every kind of traffic.
type call struct {
	b      *Balancer
	began  time.Time
	tunnel bool
	// replayable says that an instance may safely get the request twice.
	replayable bool

	name       string
	candidates *candidates // nil until the name is found
	instance   *instance   // of the latest try
	tryBegan   time.Time
	tries      int
	retries    int
	turnedAway int
	tried      map[*instance]bool // nil until a try fails
}

func isReplayable(method string, hasBody bool) bool {
	return !hasBody && (method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions)
}

// failure is a try that brought no response.
type failure struct {
	err       error
	sent      bool // some of the request went out, and cannot be taken back
	answering bool // some of a response came back
	reused    bool // the connection had carried a request before
	// turnedAway says that the instance declined the request, and has not acted on it.
	turnedAway bool
}

// admit is lookup for an HTTP request, whose Via header may show it to be in a loop.
func (c *call) admit(ctx context.Context, name, via string) *refusal {
	if refused := c.lookup(ctx, name); refused != nil {
		return refused
	}
	if strings.Count(via, c.b.via) >= maxPasses {
		return refuse(loop, "the request has come through this proxy %d times; an instance of %q leads back to it", maxPasses, name)
	}
	return nil
}

// lookup finds the candidates for a name. It waits only on a service's first use.
func (c *call) lookup(ctx context.Context, name string) *refusal {
	c.name = name
	chosen, err := c.b.catalog.Lookup(ctx, name)
	if err != nil {
		return refuseLookup(name, err)
	}
	c.candidates = c.among(chosen)
	switch protocols := c.candidates.protocols; {
	case len(chosen.Endpoints) == 0:
		return refuse(noInstances, "%q has no instances", name)
	case len(protocols) == 0:
		return refuse(noInstances, "no instance of %q speaks HTTP; reach it through a tcp:// upstream", name)
	case c.tunnel && len(protocols) > 1:
		choices := make([]string, len(protocols))
		for i, protocol := range protocols {
			choices[i] = discovery.Fold(protocol) + "." + name
		}
		return refuse(mixedProtocols, "the instances of %q speak different protocols; choose %s", name, strings.Join(choices, " or "))
	}
	return nil
}

func (c *call) among(chosen *discovery.Selection) *candidates {
	if c.tunnel {
		return c.b.fleet.forTCP.For(chosen)
	}
	return c.b.fleet.forHTTP.For(chosen)
}

// run calls try, with c.instance set, until an instance answers or the rules allow
// no more. The error is ctx's or a *refusal.
func (c *call) run(ctx context.Context, try func() *failure) error {
	now := c.began
	c.service().budget.request(now)
	for next := c.candidates.draw(now, nil); ; {
		c.instance, c.tryBegan = next, now
		c.tries++
		next.requests.Add(1)
		next.ejection.drawn(now, c.b.opts.ConnectTimeout)
		failed := try()
		if failed == nil {
			if next.ejection.succeeded(now) {
				c.b.log.Info("instance answers again", "service", c.service().name, "instance", next.addr)
			}
			return nil
		}
		if err := ctx.Err(); err != nil {
			if errors.Is(failed.err, context.DeadlineExceeded) || errors.Is(failed.err, errSlowHandshake) {
				c.eject(time.Now(), failed.err) // a dial has outlasted the client, and timed out
			}
			return err
		}
		if own, ok := errors.AsType[*refusal](failed.err); ok {
			return own
		}
		now = time.Now()
		if next = c.afterFailure(now, failed); next == nil {
			return c.giveUp(failed)
		}
		c.service().retries.Add(1)
	}
}

// afterFailure returns the instance for the next try, if there may be one.
func (c *call) afterFailure(now time.Time, failed *failure) *instance {
	if errors.Is(failed.err, syscall.EMFILE) || errors.Is(failed.err, syscall.ENFILE) {
		// The fault is ours, and any other instance would meet it too.
		c.b.fleet.closeIdle(now)
		return nil
	}
	if failed.turnedAway {
		return c.afterTurnedAway(now, failed)
	}
	// A pooled connection that breaks may only have been closed for being idle. The
	// pool is dropped either way, so the next try on a new one shows which it was.
	raced := failed.reused && !failed.answering && !isOverdue(failed.err)
	c.instance.failures.Add(1)
	c.instance.closeIdle(now)
	if !raced {
		c.eject(now, failed.err)
	}

	if failed.answering || failed.sent && (!c.replayable || c.retries == maxRetries) {
		return nil
	}
	again := raced && !c.tried[c.instance]
	c.shun()
	next := c.redraw(now)
	if next == nil && again {
		next = c.instance
	}
	if next != nil && failed.sent {
		if !c.service().budget.spend(now) {
			c.service().overBudget.Add(1)
			return nil
		}
		c.retries++
	}
	return next
}

// afterTurnedAway blames nobody, since that is how a sound server retires an HTTP/2
// connection. If it happens again, other instances come first.
func (c *call) afterTurnedAway(now time.Time, failed *failure) *instance {
	if c.turnedAway++; failed.sent || c.turnedAway > maxTurnedAway {
		return nil
	}
	if c.turnedAway > 1 {
		c.shun()
	}
	return cmp.Or(c.redraw(now), c.instance)
}

// shun leaves the instance of the latest try out of this call's further draws.
func (c *call) shun() {
	if c.tried == nil {
		c.tried = map[*instance]bool{}
	}
	c.tried[c.instance] = true
}

// redraw picks an instance that has not failed this call, from the newest snapshot
// that suits it: a timeout is long enough for the registry to move on.
func (c *call) redraw(now time.Time) *instance {
	if chosen, err := c.b.catalog.Peek(c.name); err == nil {
		if fresh := c.among(chosen); fresh.service == c.service() && slices.Equal(fresh.protocols, c.candidates.protocols) {
			c.candidates = fresh
		}
	}
	return c.candidates.draw(now, c.tried)
}

func (c *call) eject(now time.Time, cause error) {
	period := c.instance.ejection.failed(c.tryBegan, now)
	if period > 0 {
		c.service().ejections.Add(1)
	}
	if period == firstEjection {
		c.b.log.Warn("instance ejected until it answers again", "service", c.service().name, "instance", c.instance.addr, "error", cause)
	}
}

func (c *call) giveUp(last *failure) *refusal {
	why := upstreamFailed
	if errors.Is(last.err, errResponseTimeout) || errors.Is(last.err, errSlowHandshake) {
		why = timedOut
	}
	if !last.sent {
		return refuse(why, "no instance of %q could be reached; the last of %d tries: %v", c.name, c.tries, last.err)
	}
	return refuse(why, "instance %s of %q got the request and gave no usable answer: %v", c.instance.addr, c.name, last.err)
}

func (c *call) service() *service {
	if c.candidates == nil {
		return &c.b.fleet.nameless
	}
	return c.candidates.service
}
