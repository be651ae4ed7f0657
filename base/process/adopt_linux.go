package process

import "golang.org/x/sys/unix"

// PauseAdopting lets orphans go to init, in spite of ReapOrphans, until resume is called.
func PauseAdopting() (resume func()) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) // if refused, it was never set
	return adoptOrphans
}
