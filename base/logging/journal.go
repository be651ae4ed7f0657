package logging

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
)

// JournalError begins a line that systemd's journal is to store as an error.
const JournalError = "<3>"

// IsJournal reports whether a file leads to systemd's journal. The variable alone does not
// tell, because a program whose output is redirected inherits it too.
func IsJournal(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// priorities has syslog's priority for the first letter of each level.
var priorities = map[byte]string{'D': "<7>", 'I': "<6>", 'W': "<4>", 'E': JournalError}

// priorityWriter puts a priority before each line of slog, which the journal takes off again.
type priorityWriter struct{ out io.Writer }

func (w priorityWriter) Write(line []byte) (int, error) {
	// In both formats only the time comes before the level.
	_, level, _ := bytes.Cut(line, []byte("level"))
	level = bytes.TrimLeft(level, `=":`)
	_, err := w.out.Write(append([]byte(priorities[level[0]]), line...))
	return len(line), err
}

// withoutTime leaves out the time of the line, which the journal shows by itself.
func withoutTime(groups []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey && len(groups) == 0 && attr.Value.Kind() == slog.KindTime {
		return slog.Attr{}
	}
	return attr
}
