package sidecar

import (
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/zksidecar/zksidecar/internal/api"
)

// headlineInterval is how far `systemctl status` may be behind.
const headlineInterval = 2 * time.Second

func isUnderSystemd() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// notifySystemd sends a state to the service manager, for units of Type=notify.
func notifySystemd(state string) {
	_, _ = daemon.SdNotify(false, state) // if this fails, systemd reports the timeout
}

// showHeadline keeps the unit's status line current. It begins with a wait, because after an
// upgrade systemd must first learn of this process.
func (s *Sidecar) showHeadline() {
	if !isUnderSystemd() {
		return
	}
	var shown string
	for tick := time.Tick(headlineInterval); ; {
		select {
		case <-s.life.inCharge().Done():
			return
		case <-tick:
		}
		// Status would also list every followed service, which the headline does not need.
		status := api.Status{Session: s.sessionStatus(), RegistryProblem: s.ensembles.home().tracker.Problem()}
		status.Services = s.hostServices(status.Session)
		if s.containers != nil {
			status.Docker = s.containers.status()
		}
		line := statusLine(headline(status))
		if line != shown {
			notifySystemd("STATUS=" + line)
			shown = line
		}
	}
}

// statusLine makes text safe that may quote a check's output. Each line of a message is a command
// to systemd, and systemctl prints control characters as they are.
func statusLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Bidi_Control) }), " ")
}
