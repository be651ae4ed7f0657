package localuser

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The types and constants are those of linux/inet_diag.h; see sock_diag(7).

const attributeTOS = 5 // INET_DIAG_TOS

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
	_, State, _, _ uint8
	_              socketID
	_, _, _        uint32
	UID, Inode     uint32
}

type socketInfo struct {
	diagReply
	tos uint8
}

// isOpen reports whether a process still has the socket, and it has been connected. A closed
// socket has no inode, and may show user 0. One that has only shut down its writing side is open.
func (s socketInfo) isOpen() bool {
	return s.Inode != 0 && slices.Contains([]uint8{unix.BPF_TCP_ESTABLISHED, unix.BPF_TCP_FIN_WAIT1, unix.BPF_TCP_FIN_WAIT2}, s.State)
}

// findSocket asks for one TCP socket by its addresses. That is a lookup in a hash table, where
// /proc/net/tcp would list every socket of the host. If none matches, it may give a listener.
func findSocket(local, remote netip.AddrPort) (socketInfo, error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Attributes: 1 << (attributeTOS - 1)}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET // this also finds an IPv6 socket with mapped addresses
	}
	request.ID.Cookie = ^uint64(0) // any
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.Local[:], local.Addr().Unmap().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().Unmap().AsSlice())

	reply, err := askKernel(request)
	if err != nil {
		return socketInfo{}, err
	}
	var found socketInfo
	size, err := binary.Decode(reply, binary.NativeEndian, &found.diagReply)
	if err != nil {
		return socketInfo{}, err
	}
	for rest := reply[size:]; len(rest) > unix.SizeofNlAttr; {
		length, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
		if kind == attributeTOS {
			found.tos = rest[unix.SizeofNlAttr]
		}
		padded := (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		rest = rest[min(max(padded, unix.SizeofNlAttr), len(rest)):]
	}
	return found, nil
}

// askKernel returns the body of the reply. The kernel has queued that when the write returns.
func askKernel(request diagRequest) ([]byte, error) {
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
	buffer := make([]byte, 1024)
	n, err := unix.Read(fd, buffer)
	if err != nil {
		return nil, err
	}
	switch replies, err := syscall.ParseNetlinkMessage(buffer[:n]); {
	case err != nil:
		return nil, err
	case len(replies) != 1 || len(replies[0].Data) < 4:
		return nil, errors.New("the reply is not one message")
	case replies[0].Header.Type == unix.NLMSG_ERROR:
		return nil, syscall.Errno(-int32(binary.NativeEndian.Uint32(replies[0].Data)))
	default:
		return replies[0].Data, nil
	}
}
