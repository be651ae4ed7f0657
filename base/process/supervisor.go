package process

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// lingerTime is how long what a command leaves behind may keep running,
// which a shell's process substitution needs, and then how long it has to stop.
const lingerTime = 2 * time.Second

var (
	endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	otherSignals  = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}
)

// Permit is a right to run that lasts only as long as it is renewed.
type Permit interface {
	// Done is closed when the right has ended.
	Done() <-chan struct{}
	// Renewed receives when the Deadlines have moved.
	Renewed() <-chan struct{}
	// Deadlines says when the right ends, and by when the command must be dead.
	Deadlines() (stop, kill time.Time)
}

// Interrupted is the error of a wait that a signal ended.
type Interrupted struct{ Signal syscall.Signal }

func (i Interrupted) Error() string { return i.Signal.String() }

// Status is the exit status that a shell gives for the signal.
func (i Interrupted) Status() int { return 128 + int(i.Signal) }

// StartError is the error of a command that could not be run.
type StartError struct{ error }

// Status is the exit status that a shell gives for it.
func (e StartError) Status() int { return StartFailureStatus(e.error) }

// Supervisor waits for something that a user's command needs, and then runs the
// command: it forwards signals and shares the terminal. It takes over the signals
// of the whole process permanently.
type Supervisor struct {
	signals chan os.Signal
	// StopRequested is set once SIGINT, SIGTERM or SIGQUIT has been passed on.
	StopRequested bool
	// GotCtrlC is set once SIGINT has been caught.
	GotCtrlC bool
}

// NewSupervisor returns a Supervisor.
func NewSupervisor() *Supervisor {
	s := &Supervisor{signals: make(chan os.Signal, 16)}
	catch(s.signals)
	return s
}

// catch takes the signals that are meant for a command.
func catch(signals chan<- os.Signal) {
	for _, sig := range slices.Concat(endingSignals, otherSignals) {
		if !signal.Ignored(sig) { // as under nohup, whose choice the command inherits
			signal.Notify(signals, sig)
		}
	}
}

// Await runs wait, and cancels it with Interrupted on a signal that would end a
// program. A second such signal abandons it, so the program should then exit.
func (s *Supervisor) Await(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result := make(chan error, 1)
	go func() { result <- wait(ctx) }()
	var interrupted error
	for {
		select {
		case err := <-result:
			if interrupted != nil {
				return interrupted
			}
			return err
		case sig := <-s.signals:
			if !slices.Contains(endingSignals, sig) {
				continue
			}
			s.GotCtrlC = s.GotCtrlC || sig == os.Interrupt
			if interrupted != nil {
				return interrupted
			}
			interrupted = Interrupted{sig.(syscall.Signal)}
			cancel(interrupted)
		}
	}
}

// Run runs cmd as a Job until all its processes have ended, and returns its exit
// status. If permit is not nil the Job does not outlive it, even if this
// process is paused or killed.
func (s *Supervisor) Run(cmd *exec.Cmd, permit Permit) (int, error) {
	var renewed, revoked <-chan struct{}
	if permit != nil {
		renewed, revoked = permit.Renewed(), permit.Done()
	}
	tty := openTerminal()
	defer tty.Close()
	job, err := startJob(cmd, killDeadline(permit))
	if err != nil {
		return 0, StartError{err}
	}

	var lingered, overdue <-chan time.Time
	for exited, poll := job.Done(), tty.poll(); ; {
		select {
		case sig := <-s.signals:
			s.forward(job, sig.(syscall.Signal))
		case <-renewed:
			job.killAt(killDeadline(permit))
		case <-poll:
			tty.foregroundIfStopped(job)
		case <-exited:
			exited, lingered = nil, time.After(lingerTime)
		case <-lingered:
			job.signalAll(syscall.SIGTERM, 0)
			overdue = time.After(lingerTime)
		case <-revoked:
			job.signalAll(syscall.SIGTERM, 0)
			_, kill := permit.Deadlines()
			renewed, revoked, exited, lingered = nil, nil, nil, nil
			if overdue == nil {
				overdue = time.After(time.Until(kill))
			}
		case <-overdue:
			renewed = nil
			job.kill()
		case <-job.gone:
			return job.Wait(), nil
		}
	}
}

func killDeadline(permit Permit) time.Duration {
	if permit == nil {
		return noDeadline
	}
	_, kill := permit.Deadlines()
	return monotonic() + time.Until(kill)
}

func (s *Supervisor) forward(job *Job, sig syscall.Signal) {
	// To a daemon, SIGHUP means "reload".
	if sig == syscall.SIGHUP || !slices.Contains(endingSignals, os.Signal(sig)) {
		job.SignalGroup(sig)
		return
	}
	s.StopRequested = true
	s.GotCtrlC = s.GotCtrlC || sig == syscall.SIGINT
	job.signalAll(sig, 0)
}

// DieOfInterrupt ends this process by SIGINT. It returns if that cannot be.
func DieOfInterrupt() {
	if os.Getpid() == 1 {
		return // the kernel would drop the signal
	}
	signal.Reset(os.Interrupt)
	if syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // another thread takes it
	}
}
