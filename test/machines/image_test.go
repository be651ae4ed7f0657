//go:build machines

package machines

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var hasImages bool

// buildImages makes the images "zksidecar" and "orders" from the sample Dockerfile. A Go build is too
// slow in the guest. So the file's `go build` runs outside, and a stand-in for Go's image copies the result.
func buildImages(t *testing.T) {
	t.Helper()
	if hasImages {
		return
	}
	dockerfile, dir := read(t, checkout(t, "examples/docker/Dockerfile")), t.TempDir()
	goBuild := regexp.MustCompile(`(?s)RUN (CGO_ENABLED=0 go build .*?)&&`).FindStringSubmatch(dockerfile)[1]
	version := "VERSION="
	if info, err := os.Stat(checkout(t, ".git")); err != nil || !info.IsDir() || exec.Command("git", "status").Run() != nil {
		version += "1.2.3" // Go finds no version in a source archive or a worktree
	} else {
		// This is the default in the golang image, but GOFLAGS may differ here.
		goBuild = strings.Replace(goBuild, "go build", "go build -buildvcs=auto", 1)
	}
	outside(t, `mkdir "$DIR/src"; tar -c --anchored --exclude-from=.dockerignore $(ls -A) | tar -x --no-same-owner -C "$DIR/src"; cd "$DIR/src"
		`+strings.ReplaceAll(goBuild, "/out/", `"$DIR/out/"`), "DIR="+dir, version)
	for _, program := range []string{"zksidecar", "orders", "low-ports"} {
		put(t, "/opt/golang/built/"+program, read(t, dir+"/out/"+program))
	}
	put(t, "/opt/golang/bin/go", "#!/bin/sh\n[ $1 != build ] || cp -r /built /out\n")
	put(t, "/opt/golang/etc/ssl/certs/ca-certificates.crt", "")
	put(t, "/opt/context/Dockerfile", dockerfile)
	sh(t, `cd /opt/golang; [ -e bin/busybox ] || { cp /bin/busybox bin; bin/busybox --install bin; }
		tar -c . | docker import - golang:1.26
		cd /opt/context; touch go.mod go.sum; export DOCKER_BUILDKIT=1
		docker build --quiet -t orders --target orders .
		docker build --quiet -t zksidecar .`)
	hasImages = true
}

func TestImage(t *testing.T) {
	buildImages(t)
	zk := newRegistry(t)
	zk.relay.Refuse()
	// In the host's network, Docker does not open the low ports by a sysctl.
	startContainer(t, "sidecar", "--network host --read-only --user 1234 --cap-drop ALL --cap-add NET_BIND_SERVICE "+
		"--health-interval 3s --health-timeout 2m zksidecar run --zk "+zk.connect+
		" --watch '*' --dns 127.0.0.1:53 --dns-forward off --proxy 127.0.0.1:80 --admin 127.0.0.1:9055")
	const health = `docker inspect --format '{{.State.Health.Status}} {{range .State.Health.Log}}{{.ExitCode}} {{.Output}}{{end}}' sidecar`

	awaitReply(t, "http://127.0.0.1:9055/healthz", "ok")
	awaitOutput(t, health, "ZooKeeper")
	if status := sh(t, health); strings.HasPrefix(status, "healthy") {
		t.Errorf("without ZooKeeper it is %s", status)
	}
	zk.relay.Heal()
	awaitOutput(t, health+" | grep ^healthy", "healthy")

	if status, _ := fetch(http.MethodGet, "http://127.0.0.1:9055/v1/status"); !regexp.MustCompile(`"version": ?"v?\d`).MatchString(status) {
		t.Errorf("it has no version: %s", status)
	}
	awaitOutput(t, `find $(docker inspect --format '{{range .Mounts}}{{.Source}}{{end}}' sidecar) -uid 1234 -mindepth 2 -type f`, "/")
	wantText(t, sh(t, "docker run --rm --network none --cap-drop ALL zksidecar --version"), "zksidecar version")
}

// script gives Docker's client a terminal. The shell must compute the answer, which the echo of the input lacks.
func TestAShellBehindTheEntryPointGetsTheTerminal(t *testing.T) {
	zk := newRegistry(t)
	onCleanup(t, "docker rm --force shell")
	output := sh(t, `mkfifo /tmp/keys; exec 3<>/tmp/keys; rm /tmp/keys
		printf '%s\n' 'echo $((6 * 7)) on $(readlink /proc/$$/fd/0)' 'exit 5' >&3
		script --quiet --return --command 'docker run -it --name shell --network host --entrypoint zksidecar `+toolsImage(t)+
		` run --zk `+zk.connect+` --dns off --dns-forward off -- sh' /dev/null <&3 || echo "status $?"`)
	wantText(t, output, "42 on /dev/pts/0", "status 5")
	if strings.Contains(output, "job control turned off") {
		t.Errorf("the shell is not in the foreground:\n%s", output)
	}
}

func TestDockersResolver(t *testing.T) {
	zk := newRegistry(t)
	serveNames(t, outsideIP, "outside.test")
	newNetwork(t, "first", "172.30.1.0/24")
	start := func(name, dockerFlags, flags string) {
		startContainer(t, name, "--network first "+dockerFlags+" "+toolsImage(t)+" zksidecar run --zk "+zk.connect+" --dns 127.0.0.1:53 "+flags)
	}
	start("looping", "--dns 127.0.0.1", "")
	awaitOutput(t, "docker logs looping", "forwards back to this sidecar")
	wantText(t, sh(t, "docker exec looping sh -c '! nslookup -type=a outside.test. && ! zksidecar doctor'"), "SERVFAIL", "PROBLEM  127.0.0.11 and the sidecar")

	// What doctor advises.
	start("advised", "--dns 127.0.0.1 --dns "+outsideIP, "--dns-forward off")
	awaitOutput(t, "docker exec advised sh -ec 'zksidecar ready; nslookup -type=a outside.test.; nslookup -type=a looping.; zksidecar doctor'", "leads to the sidecar")
}
