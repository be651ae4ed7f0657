// Package dubbowire is the dubbo:// protocol as a consumer speaks it: frames, calls and
// replies, in Hessian 2. It also has the messages in which Triple wraps Hessian. It opens no connection.
package dubbowire

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// A frame's header has the magic number, flags, a status, an id of 8 bytes and the body's length in 4.
const (
	magic      = "\xda\xbb"
	headerSize = 16

	flagRequest       = 0x80
	flagTwoWay        = 0x40
	flagEvent         = 0x20
	serializationMask = 0x1f
	hessian2          = 2
	fastjson2         = 23
)

// MaxBody is the largest body of a frame, unless a provider sets another "payload".
const MaxBody = 8 << 20

var (
	// ErrNotDubbo says that the peer sent something other than a frame.
	ErrNotDubbo = errors.New("it does not speak Dubbo")
	// ErrTooLarge says that a body exceeds its limit.
	ErrTooLarge = errors.New("the message is too large")
)

// Frame is one message. A reply has the ID of its request, and replies may come in any order.
type Frame struct {
	ID     uint64
	Body   []byte
	flags  byte
	status Status
}

// ReadFrame reads the next frame. With ErrTooLarge it has skipped the body, and returns
// the frame without it, so that the connection can go on.
func ReadFrame(r io.Reader) (Frame, error) {
	return ReadFrameIf(r, func(_ Frame, length int64) error {
		if length > MaxBody {
			return ErrTooLarge
		}
		return nil
	})
}

// ReadFrameIf is ReadFrame with another limit. It skips the body if admit returns an error, and then returns that.
func ReadFrameIf(r io.Reader, admit func(header Frame, length int64) error) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	if string(header[:2]) != magic {
		return Frame{}, ErrNotDubbo
	}
	f := Frame{flags: header[2], status: Status(header[3]), ID: binary.BigEndian.Uint64(header[4:])}
	length := int64(binary.BigEndian.Uint32(header[12:]))
	if refusal := admit(f, length); refusal != nil {
		if _, err := io.CopyN(io.Discard, r, length); err != nil {
			return Frame{}, err
		}
		return f, refusal
	}
	f.Body = make([]byte, length)
	_, err := io.ReadFull(r, f.Body)
	return f, err
}

// Append appends the frame as it is sent.
func (f Frame) Append(dst []byte) []byte { return append(f.AppendHeader(dst), f.Body...) }

// AppendHeader appends what comes before the body.
func (f Frame) AppendHeader(dst []byte) []byte {
	dst = append(append(dst, magic...), f.flags, byte(f.status))
	dst = binary.BigEndian.AppendUint64(dst, f.ID)
	return binary.BigEndian.AppendUint32(dst, uint32(len(f.Body)))
}

// IsReply reports whether the frame answers a call.
func (f Frame) IsReply() bool { return f.flags&(flagRequest|flagEvent) == 0 }

// Heartbeat is a request that the peer answers at once. A provider closes a connection
// that has been silent for three minutes.
func Heartbeat(id uint64) Frame {
	return Frame{ID: id, flags: flagRequest | flagTwoWay | flagEvent | hessian2, Body: hessian.Append(nil, nil)}
}

// IsHeartbeat reports whether the frame asks for a HeartbeatReply.
func (f Frame) IsHeartbeat() bool {
	const all = flagRequest | flagTwoWay | flagEvent
	return f.flags&all == all
}

// HeartbeatReply answers the heartbeat with that id.
func HeartbeatReply(id uint64) Frame {
	return Frame{ID: id, flags: flagEvent | hessian2, status: StatusOK, Body: hessian.Append(nil, nil)}
}

// IsReadOnly reports whether the frame is the event with which a provider that is
// stopping asks for no new calls.
func (f Frame) IsReadOnly() bool { return f.isEvent("R") }

// IsWritable reports whether the frame is the event that takes a read-only event back.
func (f Frame) IsWritable() bool { return f.isEvent("W") }

// isEvent looks for a string of one letter, in the provider's preferred serialization.
func (f Frame) isEvent(letter string) bool {
	return f.flags&(flagRequest|flagTwoWay|flagEvent) == flagRequest|flagEvent && f.text() == letter
}

// text reads a body that is one string. It returns "" for any other.
func (f Frame) text() string {
	switch f.flags & serializationMask {
	case hessian2:
		value, _ := hessian.NewDecoder(f.Body).Next()
		return value.Text()
	case fastjson2:
		return fastjson2Text(f.Body)
	default:
		return ""
	}
}
