package rig

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// FleetService is the name of service n of FillFleet.
func FleetService(n int) string { return fmt.Sprintf("com.acme.team%d.Service%d", n%50, n) }

// FillFleet writes the nodes of size services and size sidecars. Service n has an instance on
// each of the hosts n to n+2, where host 7 is 127.1.0.7. Sidecar n follows the five services after n.
func FillFleet(t testing.TB, o *zktest.Observer, size int) {
	t.Helper()
	const sidecars, marks = "/zksidecar/sidecars/v1", "/zksidecar/marks/v1"
	for _, dir := range []string{"/dubbo", sidecars, marks} {
		o.Put(dir, "")
	}
	var creates []any
	add := func(path, data string) {
		creates = append(creates, &zk.CreateRequest{Path: o.Chroot + path, Data: []byte(data), Acl: zk.WorldACL(zk.PermAll)})
	}
	for n := range size {
		name := FleetService(n)
		add("/dubbo/"+name, "")
		add("/dubbo/"+name+"/providers", "")
		add(marks+"/"+name, "")
		for host := n; host < n+3; host++ {
			add("/dubbo/"+name+"/providers/"+url.QueryEscape(fmt.Sprintf("http://127.1.%d.%d:8080/%s?application=%[3]s&group=zksidecar&interface=%[3]s"+
				"&side=provider&timestamp=1767225600000&warmup=0&weight=100&seq=%010d", host>>8, host&255, name, host)), "")
		}
		next := func(i int) string { return FleetService((n + i) % size) }
		add(fmt.Sprintf("%s/%016x", sidecars, n), fmt.Sprintf(`{"host":"host%d","version":"1.0.0","started":"2026-01-01T00:00:00Z",`+
			`"services":[{"name":%q}],"follows":[%q,%q,%q,%q,%q]}`, n, name, next(1), next(2), next(3), next(4), next(5)))
	}
	for batch := range slices.Chunk(creates, 1000) {
		if _, err := o.Conn.Multi(batch...); err != nil {
			t.Fatal(err)
		}
	}
}
