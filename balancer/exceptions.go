package balancer

import (
	"sync"

	"github.com/zksidecar/zksidecar/balancer/internal/pick"
)

// Methods throw for ordinary outcomes such as "sold out", often in bursts, and the first few
// of a burst may all reach one instance by chance. They also throw when one instance has lost its
// database. So an exception counts against an instance only if, since its previous one, its peers
// have returned results and have thrown nothing.

// replies counts the results and the exceptions of translated calls.
type replies struct{ results, exceptions uint64 }

func (r replies) minus(other replies) replies {
	return replies{r.results - other.results, r.exceptions - other.exceptions}
}

// serviceReplies are those of all instances. Its mutex also guards each instanceReplies.
type serviceReplies struct {
	mu sync.Mutex
	replies
}

type instanceReplies struct {
	replies
	peersAtException replies
}

// add counts a reply, and reports whether it is an exception that counts against its instance.
func (s *serviceReplies) add(in *instanceReplies, threw bool) (blamed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !threw {
		s.results++
		in.results++
		return false
	}
	s.exceptions++
	in.exceptions++
	peers := s.minus(in.replies)
	since := peers.minus(in.peersAtException)
	in.peersAtException = peers
	return since.results > 0 && since.exceptions == 0
}

// judgeReply follows a translated try that has set c.answer. A sticky client's exceptions all reach one
// instance, and so say nothing about it.
func (c *call) judgeReply() {
	threw := c.answer == pick.ServerError
	if blamed := c.cluster().replies.add(&c.instance.replies, threw); threw && (!blamed || c.isSticky()) {
		c.answer = pick.ClientError
		c.instance.serverErrors.Add(1) // the metric still counts each 500
	}
}
