package dubbowire

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/base/hessian"
)

const (
	// readOnly and fortyTwo are as Dubbo 3.3.6 sends them.
	readOnly = "\xda\xbb\xa2\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x02\x01R"
	fortyTwo = "\xda\xbb\x02\x14\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x11\x94\xf8\x2aH\x05dubbo\x052.0.2Z"
)

func TestDoSkipsEvents(t *testing.T) {
	var sent bytes.Buffer
	call := Call{Path: "a.B", Group: "eu", Token: "t", Method: "next", Arguments: []hessian.Value{hessian.Int(41)}}.Generic(nil)
	got, err := call.Do(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(readOnly + fortyTwo), &sent})
	if got != hessian.Long(42) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	if want := "\x04nextNV\x07[object\x91\xb9H\x07generic\x04true\x05group\x02eu\x05token\x01tZ"; !strings.HasSuffix(sent.String(), want) {
		t.Errorf("sent %q", &sent)
	}
}

func TestFailures(t *testing.T) {
	generic := &hessian.Object{Class: "G", Names: []string{"exceptionClass", "exceptionMessage"}, Values: []hessian.Value{hessian.String("E"), hessian.String("secret")}}
	plain := &hessian.Object{Class: "E", Names: []string{"detailMessage"}, Values: []hessian.Value{hessian.String("secret")}}
	for _, c := range []struct {
		status Status
		body   []hessian.Value
		want   error
	}{
		{StatusOK, []hessian.Value{hessian.Int(3), generic}, &Exception{Class: "E", Message: "secret"}},
		{StatusOK, []hessian.Value{hessian.Int(0), plain}, &Exception{Class: "E", Message: "secret"}},
		{StatusServiceError, []hessian.Value{hessian.String("secret")}, &StatusError{StatusServiceError, "secret"}},
	} {
		_, err := Frame{flags: hessian2, status: c.status, Body: hessian.Append(nil, c.body...)}.Result()
		if !reflect.DeepEqual(err, c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %#v (%v), want %#v", err, err, c.want)
		}
	}
}

func TestALargeFrameIsSkipped(t *testing.T) {
	large := Frame{ID: 5, Body: make([]byte, MaxBody+1)}
	stream := bytes.NewReader(append(large.Append(nil), readOnly...))
	if f, err := ReadFrame(stream); !errors.Is(err, ErrTooLarge) || f.ID != 5 {
		t.Errorf("got frame %d, %v", f.ID, err)
	}
	if f, err := ReadFrame(stream); err != nil || !f.IsReadOnly() {
		t.Errorf("the next frame is %v, %v", f, err)
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(fortyTwo))
	f.Add([]byte(readOnly))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := ReadFrame(bytes.NewReader(data))
		if err != nil {
			return
		}
		if !bytes.HasPrefix(data, frame.Append(nil)) {
			t.Errorf("the frame is written as %q", frame.Append(nil))
		}
		if value, err := frame.Result(); value != nil && err != nil {
			t.Errorf("both a value and %v", err)
		}
	})
}
