package dubbowire

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/zksidecar/zksidecar/base/hessian"
)

// A Java consumer calls over Triple in gRPC, with a protobuf message that wraps Hessian.
// Both the request's wrapper and the response's have these fields.
const (
	serializationField = 1
	dataField          = 2 // one for each argument
	typeField          = 3 // likewise
	// tripleHessian2 is Triple's name for Hessian 2.
	tripleHessian2 = "hessian4"
	// grpcPrefix is the size of a gRPC message's flag and length.
	grpcPrefix = 5
)

var errBadWrapper = errors.New("its reply is not one Triple message with Hessian 2 in it")

// TripleBody encodes the arguments as the body of a gRPC request. types names the class of each.
func (c Call) TripleBody(types []string) []byte {
	body := appendField(make([]byte, grpcPrefix, 256), serializationField, []byte(tripleHessian2))
	for i, argument := range c.Arguments {
		body = appendField(body, dataField, hessian.Append(nil, argument))
		body = appendField(body, typeField, []byte(types[i]))
	}
	binary.BigEndian.PutUint32(body[1:], uint32(len(body)-grpcPrefix))
	return body
}

func appendField(dst []byte, number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), data)
}

// UnwrapTriple returns the Hessian in the body of a gRPC response.
func UnwrapTriple(body []byte) (data []byte, err error) {
	if len(body) < grpcPrefix || body[0] != 0 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-grpcPrefix {
		return nil, errBadWrapper
	}
	var serialization []byte
	for rest := body[grpcPrefix:]; len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return nil, errBadWrapper
		}
		_, _, tagSize := protowire.ConsumeTag(rest)
		if kind == protowire.BytesType && number == serializationField {
			serialization, _ = protowire.ConsumeBytes(rest[tagSize:])
		} else if kind == protowire.BytesType && number == dataField {
			data, _ = protowire.ConsumeBytes(rest[tagSize:])
		}
		rest = rest[size:]
	}
	if string(serialization) != tripleHessian2 {
		return nil, errBadWrapper
	}
	return data, nil
}
