//go:build fleet

package fleet

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// workstation runs commands that know nothing but ZooKeeper's address.
type workstation struct {
	t     *testing.T
	zk    string
	nodes *zktest.Observer
}

func newWorkstation(t *testing.T) workstation {
	zk := rig.Parallel(t)
	return workstation{t, zk, zktest.Observe(t, zk)}
}

func (w workstation) try(args ...string) rig.Result {
	w.t.Helper()
	return rig.Run(w.t, append(strings.Fields("--zk "+w.zk), args...)...)
}

// with gives each command a further flag.
func (w workstation) with(flag string) workstation {
	w.zk += " " + flag
	return w
}

// run returns the output of a command that must succeed, with single spaces between its columns.
func (w workstation) run(args ...string) string {
	w.t.Helper()
	result := w.try(args...)
	if result.Status != 0 {
		w.t.Fatalf("%v: %+v", args, result)
	}
	return strings.Join(strings.Fields(result.Stdout), " ")
}

// says checks that a text has each of the parts.
func (w workstation) says(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// listJSON decodes what a listing prints under --json.
func listJSON[T any](w workstation, args ...string) (list []T) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(w.run(append(args, "--json")...)), &list); err != nil || list == nil {
		w.t.Fatalf("%v gave no array: %v", args, err)
	}
	return list
}

// putProvider registers an address as Dubbo's tools do.
func (w workstation) putProvider(service, address string) {
	w.nodes.Put("/dubbo/"+service+"/providers/"+url.QueryEscape("http://"+address+"/"+service), "")
}

// putCurator registers an address as Curator does.
func (w workstation) putCurator(service, address string) {
	host, port, _ := net.SplitHostPort(address)
	w.nodes.Put("/services/"+service+"/"+url.QueryEscape(address), fmt.Sprintf(`{"name":%q,"address":%q,"port":%s}`, service, host, port))
}

func (w workstation) rules(service string) []string {
	return w.nodes.Children("/dubbo/" + service + "/configurators")
}
