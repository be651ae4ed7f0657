//go:build dist

package dist

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// image replaces a container engine: it holds what a stage of the Dockerfile says,
// and runs commands in a root that has the stage's files and nothing else.
type image struct {
	program
	entrypoint, cmd []string
}

// buildImages runs the Dockerfile's lines, and returns its stages by name.
func buildImages(t *testing.T) map[string]*image {
	out, images := t.TempDir(), map[string]*image{}
	dockerfile := strings.ReplaceAll(read(t, checkout(t, "examples/docker/Dockerfile")), "\\\n", "")
	var stage *image
	var root string
	list := func(text string) (words []string) {
		_, items, _ := strings.Cut(text, "[")
		if err := json.Unmarshal([]byte("["+items), &words); err != nil {
			t.Fatal(err)
		}
		return words
	}
	for _, line := range regexp.MustCompile(`(?m)^([A-Z]+) (.*)$`).FindAllStringSubmatch(dockerfile, -1) {
		switch words := strings.Fields(line[2]); line[1] {
		case "FROM":
			// Stages share one root, since the later only add to it.
			stage = &image{}
			if words[0] == "scratch" {
				root = t.TempDir()
				shell(t, root, "chmod 755 .; mkdir etc dev; cp /etc/hosts /etc/resolv.conf etc; touch dev/null")
				rig.Cover(t, root+"/dev/null", os.DevNull)
				stage.program = program{t, []string{"unshare", "--root", root}, []string{"PATH=/usr/local/bin:/usr/bin"}}
			} else if parent := images[words[0]]; parent != nil {
				*stage = *parent
			}
			if len(words) == 3 {
				images[words[2]] = stage
			}
		case "RUN":
			if strings.Contains(line[2], "/out/") {
				shell(t, checkout(t, ""), strings.ReplaceAll(line[2], "/out/", out+"/"))
			}
		case "COPY":
			if words[0] == "--from=build" {
				for _, from := range words[1 : len(words)-1] {
					shell(t, root, `mkdir -p "$(dirname "$2.")"; cp -rp "$1" "$2"`, strings.Replace(from, "/out/", out+"/", 1), root+words[len(words)-1])
				}
			}
		case "USER":
			if uid, gid, _ := strings.Cut(words[0], ":"); mayChangeUser(t) {
				stage.prefix = append(stage.prefix, "--setuid", uid, "--setgid", gid)
			}
		case "ENV":
			stage.env = slices.Concat(stage.env, words)
		case "ENTRYPOINT":
			stage.entrypoint = list(line[2])
		case "CMD":
			stage.cmd = list(line[2])
		}
	}
	return images
}

// mayChangeUser is false where only our own user is mapped into the namespace.
func mayChangeUser(t *testing.T) bool {
	return strings.Fields(read(t, "/proc/self/uid_map"))[2] != "1"
}

// run starts a container, with the image's own command and arguments if none are given.
func (i image) run(command, args []string, env ...string) *rig.Process {
	if command == nil {
		command = i.entrypoint
		if args == nil {
			args = i.cmd
		}
	}
	i.env = slices.Concat(i.env, env)
	return i.start(slices.Concat(command, args)...)
}

func readYAML[T any](t *testing.T, path string) (value T) {
	if err := yaml.Unmarshal([]byte(read(t, checkout(t, path))), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// test/machines runs these files.
func TestComposeWaitsForAStop(t *testing.T) {
	for _, file := range []string{"compose.yaml", "beside.yaml"} {
		project := readYAML[struct {
			Services map[string]struct {
				Build any
				Grace time.Duration `yaml:"stop_grace_period"`
			}
		}](t, "examples/docker/"+file)
		for name, service := range project.Services {
			if service.Build != nil && service.Grace <= stopTime(t) {
				t.Errorf("%s would be killed before it has stopped", name)
			}
		}
	}
}

type pod struct {
	Grace           int `yaml:"terminationGracePeriodSeconds"`
	SecurityContext struct {
		Sysctls []struct{ Name, Value string }
	} `yaml:"securityContext"`
	DNS            struct{ Nameservers, Searches []string } `yaml:"dnsConfig"`
	InitContainers []container                              `yaml:"initContainers"`
	Containers     []container
}

type container struct {
	Command, Args []string
	Env           []struct{ Name, Value string }
	Readiness     action `yaml:"readinessProbe"`
	Startup       action `yaml:"startupProbe"`
	Liveness      action `yaml:"livenessProbe"`
	Lifecycle     struct {
		PreStop action `yaml:"preStop"`
	}
}

type action struct {
	Exec  struct{ Command []string }
	Sleep struct{ Seconds int }
	HTTP  struct{ Path, Port string } `yaml:"httpGet"`
}

func TestKubernetes(t *testing.T) {
	onDeployedHost(t, func(t *testing.T, zk *zktest.Observer) {
		type deployment struct {
			Spec struct{ Template struct{ Spec pod } }
		}
		pod := readYAML[deployment](t, "examples/kubernetes/orders.yaml").Spec.Template.Spec
		patch := readYAML[deployment](t, "examples/kubernetes/dns-patch.yaml").Spec.Template.Spec
		sidecar, app := pod.InitContainers[0], pod.Containers[0]
		rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver "+patch.DNS.Nameservers[0]+"\nsearch "+strings.Join(patch.DNS.Searches, " ")+"\n")
		for _, sysctl := range patch.SecurityContext.Sysctls {
			// Those under net belong to the namespace.
			if err := os.WriteFile("/proc/sys/net/"+strings.ReplaceAll(strings.TrimPrefix(sysctl.Name, "net."), ".", "/"), []byte(sysctl.Value), 0); err != nil {
				t.Fatal(err)
			}
		}
		images := buildImages(t)
		for i, arg := range sidecar.Args {
			sidecar.Args[i] = strings.ReplaceAll(arg, "$(POD_IP)", ownAddress)
		}

		// These probes must pass before the service or ZooKeeper can be reached.
		rig.Output(t, "ip", "address", "add", clusterDNS+"/32", "dev", "lo")
		env := []string{"ZKSIDECAR_PORT=tcp://10.96.0.7:8055"} // from a Service named zksidecar
		for _, variable := range patch.InitContainers[0].Env {
			env = append(env, variable.Name+"="+variable.Value)
		}
		running := images["sidecar"].run(sidecar.Command, sidecar.Args, env...)
		zktest.Eventually(t, "the sidecar has started", func() bool { return images["sidecar"].succeeds(sidecar.Startup.Exec.Command...) })
		images["sidecar"].mustRun(sidecar.Liveness.Exec.Command...)
		isReady := func() bool {
			status, _ := rig.Fetch(t, http.MethodGet, "http://"+ownAddress+":"+sidecar.Readiness.HTTP.Port+sidecar.Readiness.HTTP.Path)
			return status == http.StatusOK
		}
		if isReady() {
			t.Error("the pod is ready before it has registered")
		}
		serveClusterDNS(t)
		images["orders"].run(app.Command, app.Args)
		awaitNodes(t, zk, "orders", 1)
		zktest.Eventually(t, "the pod is ready", isReady)
		for _, name := range []string{"orders.zk.local", "zookeeper"} {
			if got := rig.Output(t, "getent", "hosts", name); !strings.HasPrefix(got, ownAddress) {
				t.Errorf("%s is %s", name, got)
			}
		}

		images["sidecar"].mustRun(sidecar.Lifecycle.PreStop.Exec.Command...)
		if nodes := zk.Children("/dubbo/orders/providers"); len(nodes) > 0 || running.Stop() != 0 {
			t.Errorf("after preStop there are the nodes %v, or the sidecar failed to stop", nodes)
		}
		if sleep := app.Lifecycle.PreStop.Sleep.Seconds; !slices.Contains(sidecar.Args, "--drain-delay=5s") || sleep < 5+2 || time.Duration(pod.Grace)*time.Second <= stopTime(t) {
			t.Errorf("a sleep of %d s within %d s does not outlast the drain", sleep, pod.Grace)
		}
	})
}

const clusterDNS = "10.96.0.10"

// serveClusterDNS knows one name: ZooKeeper's.
func serveClusterDNS(t *testing.T) {
	conn, err := net.ListenPacket("udp", clusterDNS+":53")
	if err != nil {
		t.Fatal(err)
	}
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, asked := new(dns.Msg).SetReply(query), query.Question[0]
		reply.RecursionAvailable = true
		if asked.Name != "zookeeper.default.svc.cluster.local." {
			reply.Rcode = dns.RcodeNameError
		} else if asked.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: asked.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(ownAddress)}}
		}
		_ = w.WriteMsg(reply)
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ActivateAndServe() }) // ends with the error of a closed socket
	t.Cleanup(func() { conn.Close(); serving.Wait() })
}
