package logging

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestJournalLinesHaveAPriorityAndTextHasNoTime(t *testing.T) {
	var out strings.Builder
	log := New(&out, Options{Journal: true, Level: slog.LevelDebug})
	go log.Run()
	log.Events.Debug("a")
	log.Access.Info("b", "time", "kept")
	log.Events.With("level", "ERROR").Warn("c")
	log.Configure(Options{JSON: true})
	log.Events.Error("d")
	log.Close()
	want := `^<7>level=DEBUG msg=a\n<6>level=INFO msg=b time=kept\n<4>level=WARN msg=c level=ERROR\n<3>\{"time":"[^"]+","level":"ERROR","msg":"d"\}\n$`
	if !regexp.MustCompile(want).MatchString(out.String()) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestOnlyTheStreamThatSystemdNamesIsTheJournal(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/log")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var stat syscall.Stat_t
	if err := syscall.Stat(file.Name(), &stat); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
	if !IsJournal(file) || IsJournal(os.Stderr) {
		t.Error("the wrong file is taken for the journal")
	}
}
