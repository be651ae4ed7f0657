package dnsserver

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// batchSize is the most datagrams that one system call moves.
	batchSize = 64
	// floodBatches is how many full batches in a row are a flood and not a burst.
	floodBatches = 8
)

// batcher is the fast path for UDP. It allocates nothing for a query that it can
// scan and answer from memory.
type batcher struct {
	server  *Server
	scanner scanner

	datagrams [batchSize]datagram
	in, out   [batchSize]message
	queued    int // of out

	// Replies lie end to end in arena until they are sent. There is always room
	// for one of the largest size, and pages that no reply reaches cost nothing.
	arena []byte
	used  int
}

// serveBatches returns when the socket closes.
func (s *Server) serveBatches(ctx context.Context) error {
	socket, err := s.udp.SyscallConn()
	if err != nil {
		return err
	}
	b := &batcher{server: s, arena: make([]byte, batchSize*unfragmented+maxDatagram)}
	packets := make([]byte, batchSize*maxQueryLen)
	for i := range b.in {
		b.datagrams[i].prepare(&b.in[i], packets[i*maxQueryLen:][:maxQueryLen], s.addr.Addr().IsUnspecified())
	}

	var failure error
	fullBatches := 0
	// A short batch has emptied the queue, so false goes to wait for more without
	// the call that would only say so. True comes straight back through Read,
	// which is what notices that the socket has closed.
	serve := func(fd uintptr) bool {
		n, err := transfer(unix.SYS_RECVMMSG, fd, b.in[:], fullBatches >= floodBatches)
		if n == batchSize {
			fullBatches++
		} else {
			fullBatches = 0
		}
		switch {
		case err == nil:
			b.serve(ctx, fd, n)
			return n == batchSize
		case errors.Is(err, unix.EAGAIN):
			return false
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOMEM):
			failure = os.NewSyscallError("recvmmsg", err)
		}
		return true
	}
	for failure == nil {
		if err := socket.Read(serve); err != nil {
			return err
		}
	}
	return failure
}

// serve replies to the first n datagrams of the batch.
func (b *batcher) serve(ctx context.Context, fd uintptr, n int) {
	s := b.server
	for i := range n {
		if len(b.arena)-b.used < maxDatagram {
			b.flush(fd)
		}
		datagram, in := &b.datagrams[i], &b.in[i]
		packet, from := datagram.open(in, s.addr.Addr())

		var response []byte
		var postponed postponedReply
		if q := b.scanner.scan(packet); q != nil {
			response, postponed = s.handle(b.arena[b.used:], q, from)
		} else {
			response, postponed = s.handlePacket(b.arena[b.used:], packet, from)
		}
		if postponed != nil {
			s.sendPostponed(ctx, postponed, from)
		} else if response != nil {
			datagram.address(&b.out[b.queued], in, response)
			b.queued++
			b.used += len(response)
		}
		datagram.reset(in)
	}
	b.flush(fd)
}

// flush sends the queued replies. One that the system refuses is lost, as any
// datagram may be, and does not delay the rest.
func (b *batcher) flush(fd uintptr) {
	for rest := b.out[:b.queued]; len(rest) > 0; {
		n, err := transfer(unix.SYS_SENDMMSG, fd, rest, false)
		if err != nil {
			b.server.counters.unsent.Add(1)
			n = 1
		}
		rest = rest[n:]
	}
	b.queued, b.used = 0, 0
}
