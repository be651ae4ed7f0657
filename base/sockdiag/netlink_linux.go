package sockdiag

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// The types and constants are those of linux/inet_diag.h.

const (
	attributeTOS    = 5  // INET_DIAG_TOS
	attributeCgroup = 21 // INET_DIAG_CGROUP_ID
)

// socketID is inet_diag_sockid. Its ports and addresses are in network order.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

// diagRequest is a netlink header and inet_diag_req_v2.
type diagRequest struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Attributes, _ uint8
	States                          uint32
	ID                              socketID
}

// diagReply is inet_diag_msg.
type diagReply struct {
	Family, State, _, _ uint8
	ID                  socketID
	_, _, _             uint32
	UID, Inode          uint32
}

func newRequest(family uint8, localPort uint16) diagRequest {
	request := diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, Attributes: 1 << (attributeTOS - 1)}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	request.ID.Cookie = ^uint64(0) // any
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], localPort)
	return request
}

// Find asks for one socket by its addresses. That is a lookup in a hash table, where
// /proc/net/tcp would list every socket of the host. If none matches, it may give a listener.
func Find(local, remote netip.AddrPort) (Socket, error) {
	request := newRequest(unix.AF_INET6, local.Port())
	if local.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET // this also finds an IPv6 socket with mapped addresses
	}
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.Local[:], local.Addr().Unmap().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().Unmap().AsSlice())
	found, err := askKernel(request)
	switch {
	case err != nil:
		return Socket{}, err
	case len(found) != 1:
		return Socket{}, errors.New("the reply is not one socket")
	default:
		return found[0], nil
	}
}

// Listeners gives the sockets that listen on a port, at any address.
func Listeners(port uint16) (all []Socket, err error) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := newRequest(family, port)
		request.Header.Flags |= unix.NLM_F_DUMP
		request.States = 1 << unix.BPF_TCP_LISTEN
		found, err := askKernel(request)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// askKernel never waits. The kernel has queued each part of the reply when the call before returns.
func askKernel(request diagRequest) (found []Socket, err error) {
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, message); err != nil {
		return nil, err
	}
	buffer := make([]byte, 8192) // the most that the kernel puts into one part, unless we offer more
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		replies, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			if reply.Header.Type == unix.NLMSG_ERROR || reply.Header.Type == unix.NLMSG_DONE {
				return found, errorOf(reply.Data)
			}
			socket, err := parseSocket(reply.Data)
			if err != nil {
				return nil, err
			}
			found = append(found, socket)
			if reply.Header.Flags&unix.NLM_F_MULTI == 0 {
				return found, nil
			}
		}
	}
}

func errorOf(data []byte) error {
	var code int32
	if _, err := binary.Decode(data, binary.NativeEndian, &code); err != nil || code == 0 {
		return err
	}
	return syscall.Errno(-code)
}

func parseSocket(data []byte) (Socket, error) {
	var reply diagReply
	size, err := binary.Decode(data, binary.NativeEndian, &reply)
	if err != nil {
		return Socket{}, err
	}
	socket := Socket{Local: netip.AddrFrom16(reply.ID.Local).Unmap(), State: reply.State, UID: reply.UID, Inode: reply.Inode}
	if reply.Family == unix.AF_INET {
		socket.Local = netip.AddrFrom4([4]byte(reply.ID.Local[:4]))
	}
	for rest := data[size:]; len(rest) > unix.SizeofNlAttr; {
		length, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
		switch value := rest[unix.SizeofNlAttr:]; {
		case kind == attributeTOS:
			socket.TOS = value[0]
		case kind == attributeCgroup && len(value) >= 8:
			socket.Cgroup = binary.NativeEndian.Uint64(value)
		}
		padded := (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		rest = rest[min(max(padded, unix.SizeofNlAttr), len(rest)):]
	}
	return socket, nil
}
