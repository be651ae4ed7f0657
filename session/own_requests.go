package session

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// The caches send some requests past the library, straight to one connection. The library lacks
// addWatch and removeWatches, may send a request on a later connection, and does not tell which
// events came before a reply.

// The operations that this package sends or looks at.
const (
	opExists        = 3
	opGetData       = 4
	opChildren      = 12
	opRemoveWatches = 18
	opSetWatches    = 101
	opAddWatch      = 106
)

// A request frame starts with its length, xid and operation.
const (
	requestXidOffset = 4
	requestOpOffset  = 8
	requestHeaderLen = 12
)

type ownRequest struct {
	// inOrder, if not nil, gets a good reply after all earlier events, and before any later one.
	inOrder func(body []byte)
	// done is closed when the rest is set.
	done chan struct{}
	body []byte
	err  error
}

// start sends a request. The caller holds c.sending.
func (c *serverConn) start(op int32, body []byte, inOrder func([]byte)) *ownRequest {
	request := &ownRequest{inOrder: inOrder, done: make(chan struct{})}
	c.mu.Lock()
	// Half the range away from the numbers that the library is using.
	xid := c.libraryXid ^ 1<<30
	for xid == 0 || c.requests[xid] != nil {
		xid = (xid + 1) % (1 << 31)
	}
	c.requests[xid] = request
	c.mu.Unlock()
	c.send(requestFrame(xid, op, body))
	return request
}

// takeRequest returns nil if the reply with that xid is the library's.
func (c *serverConn) takeRequest(xid uint32) *ownRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := c.requests[xid]
	delete(c.requests, xid)
	return request
}

func (r *ownRequest) finish(code int32, body []byte) {
	r.body, r.err = body, libraryError(code)
	if r.err == nil && r.inOrder != nil {
		r.inOrder(body)
	}
	close(r.done)
}

func (c *serverConn) wait(ctx context.Context, r *ownRequest) error {
	select {
	case <-r.done:
	case <-c.closed:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-r.done: // also if the server has closed the connection after its reply
		return c.session.translate(r.err)
	default:
		return c.session.translate(zk.ErrConnectionClosed)
	}
}

// ask sends a request, again for as long as it is throttled, and returns the body of the reply.
func (c *serverConn) ask(ctx context.Context, op int32, body []byte, inOrder func([]byte)) ([]byte, error) {
	return whileThrottled(ctx, c.session, func() ([]byte, error) {
		c.sending.Lock()
		request := c.start(op, body, inOrder)
		c.sending.Unlock()
		if err := c.wait(ctx, request); err != nil {
			return nil, err
		}
		return request.body, nil
	})
}

// read is Session.Stat or Session.Children on this connection, for opExists or opChildren.
// The second also sets a one-time watch on the list.
func (c *serverConn) read(ctx context.Context, op int32, path string, inOrder func([]byte)) (node Node, err error) {
	body, err := c.ask(ctx, op, readRequest(c.session.opts.Ensemble.onServer(path), op == opChildren), inOrder)
	if err == nil && op == opChildren {
		node.Children, body, err = cutStrings(body)
	}
	if err == nil {
		node.Stat, err = decodeStat(body)
	}
	if err != nil {
		return Node{}, fmt.Errorf("list %s: %w", withoutURL(path), err)
	}
	return node, nil
}

// libraryError is what the library makes of a reply's code.
func libraryError(code int32) error {
	switch code {
	case 0:
		return nil
	case codeNoNode:
		return zk.ErrNoNode
	case codeNoAuth:
		return zk.ErrNoAuth
	case codeSessionExpired:
		return zk.ErrSessionExpired
	case codeSessionMoved:
		return zk.ErrSessionMoved
	default:
		return fmt.Errorf("unknown error: %d", code)
	}
}

func requestFrame(xid uint32, op int32, body []byte) []byte {
	frame := make([]byte, 0, requestHeaderLen+len(body))
	for _, field := range []uint32{uint32(requestHeaderLen - 4 + len(body)), xid, uint32(op)} {
		frame = binary.BigEndian.AppendUint32(frame, field)
	}
	return append(frame, body...)
}

// readRequest is the body of a read.
func readRequest(serverPath string, watch bool) []byte {
	if watch {
		return append(appendString(nil, serverPath), 1)
	}
	return append(appendString(nil, serverPath), 0)
}

// watchRequest is the body of addWatch and of removeWatches.
func watchRequest(serverPath string, mode uint32) []byte {
	return binary.BigEndian.AppendUint32(appendString(nil, serverPath), mode)
}

func appendString(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

func appendStrings(b []byte, list []string) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(len(list)))
	for _, text := range list {
		b = appendString(b, text)
	}
	return b
}

var errShortFrame = errors.New("a message of ZooKeeper's protocol is cut short")

func cutString(b []byte) (text string, rest []byte, err error) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return "", nil, errShortFrame
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return string(b[4:end]), b[end:], nil
}

func cutStrings(b []byte) (list []string, rest []byte, err error) {
	if len(b) < 4 {
		return nil, nil, errShortFrame
	}
	rest = b[4:]
	for range int32(binary.BigEndian.Uint32(b)) {
		var text string
		text, rest, err = cutString(rest)
		if err != nil {
			return nil, nil, err
		}
		list = append(list, text)
	}
	return list, rest, nil
}

func decodeStat(b []byte) (stat Stat, err error) {
	if binary.Read(bytes.NewReader(b), binary.BigEndian, &stat) != nil {
		return Stat{}, errShortFrame
	}
	return stat, nil
}
