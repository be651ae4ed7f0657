package dubbowire

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// Status says whether a call reached its method.
type Status byte

// The statuses that a provider sends.
const (
	StatusOK         Status = 20
	StatusBadRequest Status = 40
	// StatusBadResponse says that the method has run, and its result or exception cannot be written.
	StatusBadResponse  Status = 50
	StatusServiceError Status = 70
	StatusThreadsInUse Status = 100
)

// What the body of a reply with StatusOK begins with. Each has a twin, greater by
// withAttachments, after whose value come attachments.
const (
	kindException = iota
	kindValue
	kindNull
	withAttachments
)

// StatusError is a reply whose status is not StatusOK.
type StatusError struct {
	Status Status
	// Text is the provider's explanation. It is often a stack trace and may quote a
	// token, so Error leaves it out.
	Text string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the provider answered with status %d", e.Status)
}

// Result reads a reply. The error is a *StatusError or an *Exception, unless the reply is malformed.
func (f Frame) Result() (result hessian.View, err error) {
	result, _, err = f.Reply()
	return result, err
}

// Reply is Result, and also returns a decoder whose next value is the map of attachments. That is nil if there are none.
func (f Frame) Reply() (result hessian.View, attachments *hessian.Decoder, err error) {
	if f.status != StatusOK {
		return result, nil, &StatusError{Status: f.status, Text: f.text()}
	}
	if id := f.flags & serializationMask; id != hessian2 {
		return result, nil, fmt.Errorf("the reply has serialization %d, not Hessian 2", id)
	}
	decoder := hessian.NewDecoder(f.Body)
	first, err := decoder.Next()
	kind := first.Integer()
	if first.Kind() != hessian.KindInt || kind < 0 || kind >= 2*withAttachments {
		return result, nil, cmp.Or(err, errors.New("the reply is neither a result nor an exception"))
	}
	if kind >= withAttachments {
		attachments = decoder
	}
	if kind%withAttachments == kindNull {
		return result, attachments, nil
	}
	value, err := decoder.Next()
	if err != nil || kind%withAttachments == kindValue {
		return value, attachments, err
	}
	return result, attachments, ExceptionOf(value)
}
