package localuser

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/base/sockdiag"
)

// lacksSockDiag reports whether an error can mean that sock_diag is missing or forbidden, as in
// gVisor or under RestrictAddressFamilies. A kernel without tcp_diag finds no socket at all.
func lacksSockDiag(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EPERM, unix.EACCES, unix.ENOENT}, errno)
}

// findSocketInProc is a slow sockdiag.Find. The tables lack the type of service, so it gives that only
// for a socket of this process.
func findSocketInProc(local, remote netip.AddrPort) (sockdiag.Socket, error) {
	found, err := readTables(local, remote)
	if err != nil {
		return found, err
	}
	tos, err := ownTOS(found.Inode)
	// One of our sockets that was closed during that search would count as another process's.
	if again, _ := readTables(local, remote); again.Inode != found.Inode {
		return sockdiag.Socket{}, nil
	}
	found.TOS = tos
	return found, err
}

func readTables(local, remote netip.AddrPort) (found sockdiag.Socket, err error) {
	row := findRow("/proc/net/tcp", local, remote, netip.Addr.Unmap)
	if row == nil {
		row = findRow("/proc/net/tcp6", local, remote, func(addr netip.Addr) netip.Addr { return netip.AddrFrom16(addr.As16()) })
	}
	if row == nil {
		return found, errors.New("/proc/net/tcp does not list it")
	}
	_, err = fmt.Sscanf(row[3]+" "+row[7]+" "+row[9], "%x %d %d", &found.State, &found.UID, &found.Inode)
	return found, err
}

// findRow gives the fields of a socket's row, or nil. form gives an address as the table has it.
func findRow(table string, local, remote netip.AddrPort, form func(netip.Addr) netip.Addr) []string {
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	wanted := " " + procAddr(form(local.Addr()), local.Port()) + " " + procAddr(form(remote.Addr()), remote.Port()) + " "
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if !strings.Contains(lines.Text(), wanted) {
			continue
		}
		if fields := strings.Fields(lines.Text()); len(fields) > 9 {
			return fields
		}
	}
	return nil
}

func procAddr(addr netip.Addr, port uint16) string {
	var text []byte
	for word := range slices.Chunk(addr.AsSlice(), 4) {
		text = fmt.Appendf(text, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, port)
}

// ownTOS gives the type of service of a socket that this process has, and 0 for any other.
func ownTOS(inode uint32) (uint8, error) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, err
	}
	wanted := fmt.Sprintf("socket:[%d]", inode)
	for _, entry := range descriptors {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target != wanted {
			continue
		}
		fd, _ := strconv.Atoi(entry.Name())
		tos, err := unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS)
		return uint8(tos), err
	}
	return 0, nil
}
