package logging

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// output calls before ahead of each write, and fails the write with its error.
type output struct {
	before func() error
	writes []string
}

func (o *output) Write(p []byte) (int, error) {
	if err := o.before(); err != nil {
		return 0, err
	}
	o.writes = append(o.writes, string(p))
	return len(p), nil
}

func (o *output) count(text string) int { return strings.Count(strings.Join(o.writes, ""), text) }

func start(before func() error) (*Log, *output) {
	out := &output{before: before}
	log := New(out, Options{})
	go log.Run()
	return log, out
}

func TestStalledReaderLosesRequestsFirstAndIsToldHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reading := make(chan struct{})
		log, out := start(func() error { <-reading; return nil })
		const requests = 12000
		for range requests {
			log.Access.Info("request", "path", strings.Repeat("x", 1000))
		}
		log.Events.Warn("deregistered")
		dropped := log.Dropped()
		close(reading)
		if !log.Close() || dropped == 0 || out.count("msg=request")+int(dropped) != requests {
			t.Errorf("%d lines were written and %d dropped, of %d", out.count("msg=request"), dropped, requests)
		}
		if out.count("deregistered") != 1 || out.count(fmt.Sprintf("lines=%d\n", dropped)) != 1 {
			t.Error("the event or the count is missing")
		}
	})
}

func TestCloseWaitsForASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full := false
		log, out := start(func() error {
			time.Sleep(100 * time.Millisecond)
			full = !full
			if full {
				return syscall.EAGAIN
			}
			return nil
		})
		for i := range 2000 {
			log.Access.Info("request", "n", i)
		}
		if !log.Close() || out.count("msg=request") != 2000 || log.Dropped() != 0 {
			t.Errorf("%d lines were written", out.count("msg=request"))
		}
		for _, write := range out.writes {
			if len(write) > atomicWrite || !strings.HasSuffix(write, "\n") {
				t.Fatalf("another writer could split a line of %q", write)
			}
		}
	})
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reading := make(chan struct{})
		defer close(reading)
		log, _ := start(func() error { <-reading; return nil })
		log.Events.Info("stopping")
		if began := time.Now(); log.Close() || time.Since(began) != stallTimeout {
			t.Errorf("Close returned after %v", time.Since(began))
		}
	})
}

func TestLinesForAClosedPipeCountAsDropped(t *testing.T) {
	log, _ := start(func() error { return syscall.EPIPE })
	log.Events.Info("one")
	log.Access.Info("two")
	if !log.Close() || log.Dropped() != 2 {
		t.Errorf("%d lines were dropped", log.Dropped())
	}
}
