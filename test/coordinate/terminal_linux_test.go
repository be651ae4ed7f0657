package coordinate

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// console is the user's end of a pseudo-terminal.
type console struct {
	t      *testing.T
	master *os.File
	screen string
}

// startConsole runs a script on a terminal, with job control. $1 is zksidecar.
func startConsole(t *testing.T, zk, script string) *console {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	c := &console{t: t, master: os.NewFile(uintptr(fd), "ptmx")}
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer slave.Close()

	cmd := exec.CommandContext(t.Context(), "sh", "-mc", script, "sh", rig.Binary(t))
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = slave, slave, slave, []string{"ZKSIDECAR_ZK=" + zk, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, cmd.Start())
	t.Cleanup(func() {
		c.master.Close()
		_ = cmd.Wait() // it has ended or been killed
	})
	return c
}

func (c *console) answer(prompt, keys string) {
	c.t.Helper()
	check(c.t, c.master.SetReadDeadline(time.Now().Add(30*time.Second)))
	for buf := make([]byte, 1024); !strings.Contains(c.screen, prompt); {
		n, err := c.master.Read(buf)
		c.screen += string(buf[:n])
		if err != nil {
			c.t.Fatalf("waiting for %q: %v; the screen has %q", prompt, err, c.screen)
		}
	}
	_, err := c.master.WriteString(keys)
	check(c.t, err)
}

func TestTheCommandCanReadTheTerminalAndThenTheCallerCan(t *testing.T) {
	// The inner shell has no job control, and would not take the terminal back itself.
	c := startConsole(t, ownChroot(t), `sh -c '
		"$0" lock /l -- sh -c "echo name?; read name; echo hello \$name; read more; echo and \$more"
		echo status $?; read last; echo then $last' "$1"; true`)
	c.answer("name?", "Ada\n")
	c.answer("hello Ada", "\x1amore\n") // Ctrl-Z must not leave the lock held by a suspended command
	c.answer("and more", "")
	c.answer("status 0", "bye\n")
	c.answer("then bye", "")
}

func TestCtrlCEndsTheCommandAndFreesTheLock(t *testing.T) {
	zk := ownChroot(t)
	c := startConsole(t, zk, `trap : INT; "$1" lock /l -- sh -c 'echo up; exec sleep 60'; echo status $?; read end`)
	c.answer("up", "\x03")
	c.answer("status 130", "")
	if nodes := zktest.Observe(t, zk).Children("/l"); len(nodes) > 0 {
		t.Errorf("left %v", nodes)
	}
}

// bash takes a command that exits after Ctrl-C to have dealt with it, and goes on.
func TestCtrlCEndsTheCallingScriptToo(t *testing.T) {
	for _, step := range []string{"lock /free -- sleep 60", "lock /l -- true", "barrier wait /gate"} {
		t.Run(step, func(t *testing.T) {
			zk := ownChroot(t)
			startScript(t, zk, "lock", "echo up; sleep 60").AwaitOutput("up")
			rig.Output(t, rig.Binary(t), "barrier", "set", "/gate", "--zk", zk)
			addr, chroot, _ := strings.Cut(zk, "/")
			relay := zktest.NewRelay(t, addr)
			c := startConsole(t, relay.Addr+"/"+chroot, `trap : INT; bash -c '"$0" `+step+`; echo next step' "$1"; echo status $?; read end`)
			zktest.Eventually(t, "it is under way", func() bool { return len(relay.Traffic().Requests) > 0 })
			c.answer("", "\x03")
			c.answer("status ", "")
			if strings.Contains(c.screen, "next step") {
				t.Errorf("the screen has %q", c.screen)
			}
		})
	}
}

func TestDataStaysTextOnATerminal(t *testing.T) {
	zk := ownChroot(t)
	zktest.Observe(t, zk).Put("/n", "a\tb\n\x1b[2J")
	startConsole(t, zk, `"$1" node get /n; read end`).answer("a\tb\r\n\\x1b[2J\r\n", "")
}

// This is `docker run -it IMAGE sh` with the sidecar as the entry point.
func TestAShellUnderRunIsInteractive(t *testing.T) {
	const run = `"$1" run --advertise 127.0.0.1 --dns off --dns-forward off --proxy off --admin off --state-dir off -- `
	c := startConsole(t, ownChroot(t), `PS1='shell> ' `+run+`sh; echo status $?
		`+run+`sh -c 'cat; echo no input' & wait`)
	c.answer("shell> ", "echo $((6 * 7))!\n")
	c.answer("42!", "exit 3\n")
	c.answer("status 3", "")
	c.answer("no input", "") // in the background, a read of the terminal would suspend it
}
