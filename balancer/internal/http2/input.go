package http2

import "github.com/zksidecar/zksidecar/balancer/internal/socket"

// input is a buffered reader that holds its buffer only while some of that is unread.
type input struct {
	stream socket.Stream
	buffer *socket.Buffer
	unread []byte
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		buffer, n, err := in.stream.Await(nil)
		if err != nil {
			return 0, err
		}
		in.buffer, in.unread = buffer, buffer[:n]
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	if len(in.unread) == 0 && in.buffer != nil {
		in.buffer.Release()
		in.buffer, in.unread = nil, nil
	}
	return n, nil
}
