//go:build linux

// Command low-ports runs a program with the right to listen on ports below 1024, if the
// container has been granted CAP_NET_BIND_SERVICE. Engines give capabilities only to root
// and to marked files. zksidecar is not marked itself, because a Go program that gains a
// capability in that way prints no stack trace when it crashes.
//
//	low-ports -mark       marks this file, while the image is built
//	low-ports COMMAND...  becomes the command
package main

import (
	"encoding/binary"
	"log"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

const capability = unix.CAP_NET_BIND_SERVICE

func main() {
	log.SetFlags(0)
	switch {
	case len(os.Args) < 2:
		log.Fatal("usage: low-ports -mark | COMMAND...")
	case os.Args[1] == "-mark":
		if err := mark(os.Args[0]); err != nil {
			log.Printf("this builder cannot store a capability, so low ports will need root or the sysctl: %v", err)
		}
	default:
		log.Fatal(become(os.Args[1:]))
	}
}

// mark is `setcap cap_net_bind_service=p`. With "e" as well, the file could not
// run in a container that has dropped the capability.
func mark(path string) error {
	const revision2 = 0x02000000
	data, err := binary.Append(nil, binary.LittleEndian, [5]uint32{revision2, 1 << capability})
	if err != nil {
		return err
	}
	return unix.Setxattr(path, "security.capability", data, 0)
}

func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	runtime.LockOSThread() // capabilities belong to a thread
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if unix.Capget(&header, &sets[0]) == nil && sets[0].Permitted&(1<<capability) != 0 {
		sets[0].Inheritable |= 1 << capability
		// If these fail, the command says so when it needs a low port.
		_ = unix.Capset(&header, &sets[0])
		_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability, 0, 0)
	}
	return unix.Exec(path, command, os.Environ())
}
