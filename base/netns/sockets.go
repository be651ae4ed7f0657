package netns

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"strings"
)

// The columns of a table in /proc/net, and the state of a TCP listener there.
const (
	stateColumn = 3
	inodeColumn = 9
	tcpListen   = "0A"
)

// othersListen reports whether another process listens on TCP in this namespace. Docker's own
// name server counts, and goes with the namespace's owner. It fails outside Linux.
func othersListen() (bool, error) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return false, err
	}
	own := map[string]bool{}
	for _, fd := range descriptors {
		target, _ := os.Readlink("/proc/self/fd/" + fd.Name()) // it may have been closed
		own[target] = true
	}
	if found, err := hasOtherListener("/proc/self/net/tcp", own); found || err != nil {
		return found, err
	}
	found, err := hasOtherListener("/proc/self/net/tcp6", own)
	if errors.Is(err, fs.ErrNotExist) { // the kernel has no IPv6
		return false, nil
	}
	return found, err
}

func hasOtherListener(table string, own map[string]bool) (bool, error) {
	file, err := os.Open(table)
	if err != nil {
		return false, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		row := strings.Fields(lines.Text())
		if len(row) > inodeColumn && row[stateColumn] == tcpListen && !own["socket:["+row[inodeColumn]+"]"] {
			return true, nil
		}
	}
	return false, lines.Err()
}
