package balancer

import (
	"net/http"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// continueAfter is how long an instance has to answer Expect: 100-continue. An old server
// ignores the header and waits for the body, and some clients would wait for it for ever.
const continueAfter = time.Second

// interimResponses sends a client its 1xx responses, which come from the instance or a timer.
type interimResponses struct {
	mu        sync.Mutex
	continued bool // the client has had its 100
}

func (r *interimResponses) send(to message.Client, res *message.Response) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res.Status == http.StatusContinue {
		if r.continued {
			return nil
		}
		r.continued = true
	}
	return to.Respond(res, message.Piece{})
}

// sendContinue sends a 100 of our own.
func (r *interimResponses) sendContinue(to message.Client) {
	_ = r.send(to, &message.Response{Status: http.StatusContinue, Reason: "Continue"}) // the read of the body notices a client that has gone
}

// continueSoon calls sendContinue after continueAfter. Once stop has returned, it will not.
func (r *interimResponses) continueSoon(to message.Client) (stop func()) {
	sent := make(chan struct{})
	timer := time.AfterFunc(continueAfter, func() {
		defer close(sent)
		r.sendContinue(to)
	})
	return func() {
		if !timer.Stop() {
			<-sent
		}
	}
}
