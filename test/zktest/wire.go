package zktest

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

// Op is the code of a ZooKeeper request.
type Op int32

// The requests that tests refer to.
const (
	OpCreate     Op = 1
	OpDelete     Op = 2
	OpExists     Op = 3
	OpGetData    Op = 4
	OpSetData    Op = 5
	OpPing       Op = 11
	OpChildren   Op = 12
	OpMulti      Op = 14
	OpSync       Op = 9
	OpSetWatches Op = 101
	OpAddWatch   Op = 106
	opClose      Op = -11
)

// An event's path is its last field, after the header, the type, the state and its own length.
const eventPathOffset = 32

// Traffic counts what has passed a Relay, handshakes aside.
type Traffic struct {
	Requests                 map[Op]int
	RequestBytes, ReplyBytes int
}

// wire is what a Relay knows of the ZooKeeper protocol passing through it.
type wire struct {
	mu         sync.Mutex
	traffic    Traffic
	sessions   map[int64][]byte // passwords by session
	loseOp     Op
	lost       chan struct{} // not nil while a reply is to be lost
	dropEvents bool
	hiddenPath string
	eventGap   time.Duration
	failures   map[Op]failure
}

// LoseReply lets the next successful request of that kind reach the server, and
// cuts the connection in place of its reply. The channel is closed then.
func (r *Relay) LoseReply(op Op) <-chan struct{} {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	r.wire.loseOp, r.wire.lost = op, make(chan struct{})
	return r.wire.lost
}

// Throttle answers the next count requests of that kind as an overloaded server
// does, with the error -127 and without running them.
func (r *Relay) Throttle(op Op, count int) { r.Fail(op, count, -127) }

// RefusePersistentWatches answers as a server with WatchManagerOptimized does, or stops that.
func (r *Relay) RefusePersistentWatches(refuse bool) {
	count := 0
	if refuse {
		count = math.MaxInt
	}
	r.Fail(OpAddWatch, count, -5)
}

// failure is the error code for the next count requests of one kind.
type failure struct {
	count int
	code  int32
}

// Fail is Throttle with any error code.
func (r *Relay) Fail(op Op, count int, code int32) {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	if r.wire.failures == nil {
		r.wire.failures = map[Op]failure{}
	}
	r.wire.failures[op] = failure{count, code}
}

// DropEvents makes watch events get dropped, or pass again.
func (r *Relay) DropEvents(drop bool) {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	r.wire.dropEvents = drop
}

// HideEvents drops the events for one node, as a newer server does if the client may not read it.
func (r *Relay) HideEvents(serverPath string) {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	r.wire.hiddenPath = serverPath
}

// SpaceEvents delays each watch event, so that a client has time to act on a part of a transaction.
func (r *Relay) SpaceEvents(gap time.Duration) {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	r.wire.eventGap = gap
}

// Traffic returns the counts so far.
func (r *Relay) Traffic() Traffic {
	r.wire.mu.Lock()
	defer r.wire.mu.Unlock()
	traffic := r.wire.traffic
	traffic.Requests = maps.Clone(traffic.Requests)
	return traffic
}

// Expire ends, on the server, every session that has passed through the relays.
// Their clients are refused meanwhile, and then learn that they have expired.
func Expire(relays ...*Relay) error {
	for _, r := range relays {
		r.Refuse()
		defer r.Heal()
	}
	var errs []error
	for _, r := range relays {
		r.wire.mu.Lock()
		sessions := r.wire.sessions
		r.wire.sessions = nil
		r.wire.mu.Unlock()
		for id, password := range sessions {
			err := closeSession(r.target, id, password)
			// A server drops a handshake without a reply while it closes another connection of
			// that session, or is not serving.
			for tries := 0; errors.Is(err, io.EOF) && tries < 50; tries++ {
				time.Sleep(100 * time.Millisecond)
				err = closeSession(r.target, id, password)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// closeSession takes a session over and closes it.
func closeSession(server string, id int64, password []byte) error {
	conn, err := net.Dial("tcp", server)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	type connectRequest struct {
		Size, Protocol int32
		LastZxid       int64
		TimeoutMillis  int32
		Session        int64
		PasswordSize   int32
		Password       [16]byte
	}
	if err := binary.Write(conn, binary.BigEndian, connectRequest{44, 0, 0, 10000, id, 16, [16]byte(password)}); err != nil {
		return err
	}
	if reply, err := readFrame(conn); err != nil || binary.BigEndian.Uint64(reply[12:]) == 0 {
		return err // no session in the reply: it is over already
	}
	if err := binary.Write(conn, binary.BigEndian, []int32{8, 1, int32(opClose)}); err != nil {
		return err
	}
	_, _ = readFrame(conn) // the reply, or a closed connection in its place
	return nil
}

// frameReader follows one connection. Its fields are guarded by wire.mu.
type frameReader struct {
	wire            *wire
	asked, answered bool             // the handshake has passed in that direction
	toFail          map[uint32]int32 // error codes
	toLose          map[uint32]bool
}

func (t *frameReader) readRequest(conn net.Conn) ([]byte, error) {
	frame, err := readFrame(conn)
	if err != nil {
		return nil, err
	}
	w := t.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	if !t.asked {
		t.asked, t.toLose, t.toFail = true, map[uint32]bool{}, map[uint32]int32{}
		return frame, nil
	}
	xid, op := binary.BigEndian.Uint32(frame[4:]), Op(binary.BigEndian.Uint32(frame[8:]))
	if w.traffic.Requests == nil {
		w.traffic.Requests = map[Op]int{}
	}
	w.traffic.Requests[op]++
	w.traffic.RequestBytes += len(frame)
	if f := w.failures[op]; f.count > 0 {
		w.failures[op], t.toFail[xid] = failure{f.count - 1, f.code}, f.code
		// The server gets a harmless request in its place, so that replies stay in order.
		return append(words(14, int32(xid), int32(OpExists), 1), '/', 0), nil
	}
	if w.lost != nil && op == w.loseOp {
		t.toLose[xid] = true
	}
	return frame, nil
}

func (t *frameReader) readReply(conn net.Conn) ([]byte, error) {
	frame, err := readFrame(conn)
	if err != nil {
		return nil, err
	}
	w := t.wire
	w.mu.Lock()
	gap := w.eventGap
	w.mu.Unlock()
	if int32(binary.BigEndian.Uint32(frame[4:])) == -1 {
		time.Sleep(gap)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !t.answered {
		t.answered = true
		if id := int64(binary.BigEndian.Uint64(frame[12:])); id != 0 {
			if w.sessions == nil {
				w.sessions = map[int64][]byte{}
			}
			w.sessions[id] = frame[24:40]
		}
		return frame, nil
	}
	w.traffic.ReplyBytes += len(frame)
	xid, succeeded := binary.BigEndian.Uint32(frame[4:]), binary.BigEndian.Uint32(frame[16:]) == 0
	switch {
	case int32(xid) == -1 && (w.dropEvents || string(frame[eventPathOffset:]) == w.hiddenPath):
		return nil, nil
	case t.toFail[xid] != 0:
		defer delete(t.toFail, xid)
		return slices.Concat(words(16), frame[4:16], words(t.toFail[xid])), nil
	case t.toLose[xid] && succeeded && w.lost != nil:
		close(w.lost)
		w.lost = nil
		return nil, io.EOF
	default:
		return frame, nil
	}
}

func words(values ...int32) (encoded []byte) {
	for _, value := range values {
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(value))
	}
	return encoded
}

// readFrame returns one frame with its length prefix.
func readFrame(conn net.Conn) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(conn, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size < 8 || size > 64<<20 {
		return nil, errors.New("not a ZooKeeper frame")
	}
	frame := append(prefix[:], make([]byte, size)...)
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err
}
