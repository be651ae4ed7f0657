//go:build machines

// Package machines tests beside real systemd, Docker, Compose and Kubernetes, in an
// emulated guest that scripts/guest builds. It needs Linux and root.
//
// The tests run in a network namespace whose only link leads to the guest. ZooKeeper
// and other heavy programs run there too, because the guest is about ten times slower.
//
// All cases share one boot, and run one after another. To write one:
//
//   - newRegistry gives it a ZooKeeper to use, to watch and to cut off.
//   - install puts a program of this module into the guest. toolsImage makes an image.
//   - sh runs a script there, and fetch makes a request from there.
//   - Wait with await or awaitOutput. Assert outcomes and counts, and never times.
//   - Undo every change with onCleanup. startContainer does that by itself.
//
// To keep one guest between runs:
//
//	scripts/guest run &
//	go test -tags machines ./test/machines -run NAME -guest $!
//	nsenter -n -t $! curl -s 10.0.0.5:7000/run -d 'docker ps'
package machines

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/rig"
)

// The two ends of the guest's link.
const (
	outsideIP = "10.0.0.1"
	guestIP   = "10.0.0.5"
)

const besideGuest = "ZKTEST_BESIDE_GUEST"

var guestPID = flag.Int("guest", 0, "the process ID of a `scripts/guest run` to use, in place of a new guest")

func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv(besideGuest) != "" {
		rig.Main(m)
		return
	}
	if err := runBesideGuest(); err != nil {
		log.Fatal(err)
	}
}

// runBesideGuest runs this test binary again, in the guest's network namespace.
func runBesideGuest() error {
	// Nothing can be downloaded in there.
	if err := shown("go", "mod", "download").Run(); err != nil {
		return err
	}
	if *guestPID == 0 {
		if err := shown("../../scripts/guest", "build").Run(); err != nil {
			return fmt.Errorf("building the guest: %w", err)
		}
		qemu, err := process.Start(shown("../../scripts/guest", "run"))
		if err != nil {
			return err
		}
		defer qemu.Kill()
		*guestPID = qemu.PID()
	}
	if err := awaitLink(*guestPID); err != nil {
		return err
	}
	cmd := shown("nsenter", append([]string{"--net", "--target", strconv.Itoa(*guestPID)}, os.Args...)...)
	cmd.Env = append(os.Environ(), besideGuest+"=1", "no_proxy=*", "NO_PROXY=*")
	tests, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if status := tests.Wait(); status != 0 {
		return fmt.Errorf("the tests ended with status %d", status)
	}
	return nil
}

// awaitLink waits until the process has its own namespace, with the guest's link.
func awaitLink(pid int) error {
	own, _ := os.Readlink("/proc/self/ns/net")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		if err != nil {
			return fmt.Errorf("the guest has ended: %w", err)
		}
		if program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); namespace != own && string(program) == "qemu-system-x86\n" {
			return nil
		}
	}
	return errors.New("QEMU did not start in a namespace of its own")
}

func shown(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}
