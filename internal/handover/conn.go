package handover

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/zksidecar/zksidecar/base/listen"
)

// maxMessage is far above the peers of the largest fleet.
const maxMessage = 1 << 30

// ErrGone means that the other process has exited or given up.
var ErrGone = errors.New("the other process has gone")

// Conn is one end of the connection between the two processes. A message is its length in
// four bytes, and then JSON.
type Conn struct{ socket *net.UnixConn }

// envelope holds a message, or the reason why the sender gives up.
type envelope[T any] struct {
	Failure string `json:"failure,omitempty"`
	Message T      `json:"message"`
}

// newConn closes file.
func newConn(file *os.File) (*Conn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, errors.New("the descriptor is not a Unix socket")
	}
	return &Conn{socket}, nil
}

// Close ends any wait, here and in the other process.
func (c *Conn) Close() { c.socket.Close() }

// Send writes a message.
func Send[T any](c *Conn, message T) error { return send(c, envelope[T]{Message: message}, nil) }

// Fail tells the other process why this one gives up, in place of the next message.
func (c *Conn) Fail(cause error) {
	_ = send(c, envelope[struct{}]{Failure: cause.Error()}, nil) // fails only if it has gone
}

// Receive reads the next message. If the other process has failed, the error is its cause.
func Receive[T any](c *Conn) (T, error) {
	message, _, err := receive[T](c)
	return message, err
}

// AwaitClose returns when either end has been closed. No message may be expected.
func (c *Conn) AwaitClose() { _, _ = io.Copy(io.Discard, c.socket) }

// SendOffer writes the offer with the sockets, which stay open here too.
func (c *Conn) SendOffer(offer Offer, sockets *listen.Set) error {
	return sockets.Lend(func(open []listen.Socket) error {
		offer.Sockets = len(open)
		err := Send(c, offer)
		for _, socket := range open {
			if err == nil {
				err = send(c, envelope[listen.Port]{Message: socket.Port}, syscall.UnixRights(socket.FDs...))
			}
		}
		return err
	})
}

// ReceiveOffer reads the offer, and adds its sockets to a set.
func (c *Conn) ReceiveOffer(sockets *listen.Set) (Offer, error) {
	offer, err := Receive[Offer](c)
	if err != nil {
		return Offer{}, err
	}
	for range offer.Sockets {
		port, fds, err := receive[listen.Port](c)
		if err == nil {
			err = sockets.Adopt(listen.Socket{Port: port, FDs: fds})
		}
		if err != nil {
			return Offer{}, err
		}
	}
	return offer, nil
}

func send[T any](c *Conn, content envelope[T], rights []byte) error {
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	_, _, err = c.socket.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(body))), rights, nil)
	if err == nil {
		_, err = c.socket.Write(body)
	}
	return goneIfClosed(err)
}

func receive[T any](c *Conn) (message T, fds []int, err error) {
	header := make([]byte, 4)
	control := make([]byte, syscall.CmsgSpace(2*4)) // a port has at most two sockets
	n, controlLen, _, _, err := c.socket.ReadMsgUnix(header, control)
	if err == nil {
		_, err = io.ReadFull(c.socket, header[n:])
	}
	if err != nil {
		return message, nil, goneIfClosed(err)
	}
	if rights, _ := syscall.ParseSocketControlMessage(control[:controlLen]); len(rights) > 0 {
		fds, _ = syscall.ParseUnixRights(&rights[0]) // Adopt notices any that are missing
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxMessage {
		return message, nil, errors.New("the other process does not speak the hand-over protocol")
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return message, nil, goneIfClosed(err)
	}
	var content envelope[T]
	if err := json.Unmarshal(body, &content); err != nil {
		return message, nil, fmt.Errorf("a message of the other process cannot be read: %w", err)
	}
	if content.Failure != "" {
		return message, nil, errors.New(content.Failure)
	}
	return content.Message, fds, nil
}

func goneIfClosed(err error) error {
	for _, closed := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, closed) {
			return ErrGone
		}
	}
	return err
}
