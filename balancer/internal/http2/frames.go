package http2

import (
	"errors"
	"math"

	h2 "golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

var errProtocol = h2.ConnectionError(h2.ErrCodeProtocol)

func streamError(id uint32, code h2.ErrCode) error { return h2.StreamError{StreamID: id, Code: code} }

func (c *conn) readFrames() error {
	for first := true; ; first = false {
		frame, err := c.framer.ReadFrame()
		if errors.Is(err, h2.ErrFrameTooLarge) {
			return h2.ConnectionError(h2.ErrCodeFrameSize)
		}
		if _, isSettings := frame.(*h2.SettingsFrame); first && err == nil && !isSettings {
			return errProtocol
		}
		if err := c.takeFrame(frame, err); err != nil {
			return err
		}
		if first {
			close(c.started)
		}
	}
}

// takeFrame returns an error only if the connection cannot go on.
func (c *conn) takeFrame(frame h2.Frame, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		err = c.handle(frame)
		c.awaitAdmissions()
	}
	if err == nil {
		return nil
	}
	bad, ok := errors.AsType[h2.StreamError](err)
	if !ok {
		return err
	}
	c.side.onStreamError(bad.StreamID)
	if s := c.streams[bad.StreamID]; s != nil {
		s.fail(message.Invalid("it broke the rules of HTTP/2: %v", bad))
	}
	_ = c.framer.WriteRSTStream(bad.StreamID, bad.Code)
	return c.replied()
}

// replied follows a frame that the peer's own frame made us write.
func (c *conn) replied() error {
	c.queuedReplies++
	if c.queuedReplies > maxQueuedReplies {
		return h2.ConnectionError(h2.ErrCodeEnhanceYourCalm)
	}
	c.flush()
	return nil
}

func (c *conn) handle(frame h2.Frame) error {
	id := frame.Header().StreamID
	s := c.streams[id]
	neverOpened := id > c.lastID || id%2 == 0
	switch f := frame.(type) {
	case *h2.MetaHeadersFrame:
		if f.HasPriority() && f.Priority.StreamDep == id {
			return streamError(id, h2.ErrCodeProtocol)
		}
		if s != nil && s.gotHead {
			return s.onTrailer(f)
		}
		return c.side.onHeaders(s, f)
	case *h2.DataFrame:
		if neverOpened {
			return errProtocol
		}
		return c.onData(s, f)
	case *h2.RSTStreamFrame:
		if neverOpened {
			return errProtocol
		}
		if s != nil {
			s.fail(&ResetError{f.ErrCode})
		}
	case *h2.WindowUpdateFrame:
		if id != 0 && neverOpened {
			return errProtocol
		}
		return c.onWindowUpdate(s, f)
	case *h2.SettingsFrame:
		return c.onSettings(f)
	case *h2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
			return c.replied()
		}
		c.side.onPingAnswer()
	case *h2.PriorityFrame:
		if f.StreamDep == id {
			return errProtocol
		}
	case *h2.GoAwayFrame:
		c.side.onGoAway(f)
	case *h2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}

func (c *conn) onData(s *stream, f *h2.DataFrame) error {
	size := int64(f.Length) // padding counts too
	c.receive.available -= size
	if c.receive.consume(size) {
		c.sendWindowUpdate(0, &c.receive, connWindow)
	}
	if s == nil {
		return streamError(f.StreamID, h2.ErrCodeStreamClosed)
	}
	return s.onData(f)
}

func (c *conn) onWindowUpdate(s *stream, f *h2.WindowUpdateFrame) error {
	switch {
	case f.StreamID == 0:
		c.sendWindow += int64(f.Increment)
		if c.sendWindow > math.MaxInt32 {
			return h2.ConnectionError(h2.ErrCodeFlowControl)
		}
		c.wakeNext()
	case s != nil:
		s.sendWindow += int64(f.Increment)
		if s.sendWindow > math.MaxInt32 {
			return streamError(s.id, h2.ErrCodeFlowControl)
		}
		s.writable.Broadcast()
	}
	return nil
}

func (c *conn) onSettings(f *h2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	streamWindow := c.peerStreamWindow
	err := f.ForeachSetting(func(setting h2.Setting) error {
		switch setting.ID {
		case h2.SettingHeaderTableSize:
			c.encoder.SetMaxDynamicTableSize(setting.Val)
		case h2.SettingMaxConcurrentStreams:
			c.peerMaxStreams = int(min(setting.Val, math.MaxInt32))
		case h2.SettingMaxHeaderListSize:
			c.peerMaxFields = int64(setting.Val)
		case h2.SettingInitialWindowSize:
			streamWindow = int64(setting.Val)
		}
		return setting.Valid()
	})
	if err != nil {
		return err
	}
	for _, s := range c.streams {
		s.sendWindow += streamWindow - c.peerStreamWindow
		if s.sendWindow > math.MaxInt32 {
			return h2.ConnectionError(h2.ErrCodeFlowControl)
		}
		s.writable.Broadcast()
	}
	c.peerStreamWindow = streamWindow
	_ = c.framer.WriteSettingsAck()
	return c.replied()
}
