package dubbowire

import (
	"cmp"
	"errors"
	"io"

	"github.com/zksidecar/zksidecar/base/hessian"
)

const (
	protocolVersion = "2.0.2"
	// noVersion is how Java's consumers name a service that has no version.
	noVersion = "0.0.0"
)

// Call is a call of one method.
type Call struct {
	// Path is the path in the provider's URL, which is nearly always the interface's name.
	Path           string
	Group, Version string
	Token          string
	Method         string
	// Descriptor is the parameter types as the JVM writes them, such as "Ljava/lang/String;I".
	Descriptor string
	Arguments  []hessian.Value
	// Attachments are sent beside those that the fields above need.
	Attachments []hessian.Entry
}

// Generic turns the call into one of $invoke, for which the provider builds its objects
// from maps, and returns maps for objects. It needs no Descriptor. types are the names
// of the parameters' classes, and may be nil unless the method is overloaded.
func (c Call) Generic(types []string) Call {
	var typeList hessian.Value
	if types != nil {
		names := &hessian.List{Type: "[string"}
		for _, name := range types {
			names.Items = append(names.Items, hessian.String(name))
		}
		typeList = names
	}
	c.Arguments = []hessian.Value{hessian.String(c.Method), typeList, &hessian.List{Type: "[object", Items: c.Arguments}}
	c.Method, c.Descriptor = "$invoke", "Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/Object;"
	c.Attachments = append([]hessian.Entry{attachment("generic", "true")}, c.Attachments...)
	return c
}

func attachment(key, value string) hessian.Entry {
	return hessian.Entry{Key: hessian.String(key), Value: hessian.String(value)}
}

// Frame encodes the call. The sender sets the ID. The only error is ErrTooLarge.
func (c Call) Frame() (Frame, error) {
	attachments := &hessian.Map{Entries: append([]hessian.Entry(nil), c.Attachments...)}
	if c.Group != "" {
		attachments.Entries = append(attachments.Entries, attachment("group", c.Group))
	}
	if c.Token != "" {
		attachments.Entries = append(attachments.Entries, attachment("token", c.Token))
	}
	values := []hessian.Value{
		hessian.String(protocolVersion), hessian.String(c.Path), hessian.String(cmp.Or(c.Version, noVersion)),
		hessian.String(c.Method), hessian.String(c.Descriptor),
	}
	body := hessian.Append(make([]byte, 0, 256), append(append(values, c.Arguments...), attachments)...)
	if len(body) > MaxBody {
		return Frame{}, ErrTooLarge
	}
	return Frame{flags: flagRequest | flagTwoWay | hessian2, Body: body}, nil
}

// Do makes the call on a connection that carries no other, and returns what Frame.Result
// does. The caller sets the connection's deadline.
func (c Call) Do(conn io.ReadWriter) (hessian.Value, error) {
	request, err := c.Frame()
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(request.Append(nil)); err != nil {
		return nil, err
	}
	for {
		reply, err := ReadFrame(conn)
		switch {
		case errors.Is(err, io.EOF):
			return nil, errors.New("it closed the connection without a reply")
		case err != nil:
			return nil, err
		case reply.IsReply():
			return reply.Result()
		}
	}
}
