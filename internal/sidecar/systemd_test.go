package sidecar

import "testing"

func TestTheStatusLineHasNoControlCharacter(t *testing.T) {
	if got := statusLine("500: a\x1b[2Jb\nMAINPID=1\x00\u009b\u202ec"); got != "500: a [2Jb MAINPID=1 c" {
		t.Errorf("got %q", got)
	}
}
