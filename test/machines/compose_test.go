//go:build machines

package machines

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// standIn makes an image that runs a command of toolsImage, under the name of a public one.
func standIn(t *testing.T, name, command string) {
	t.Helper()
	sh(t, fmt.Sprintf(`printf 'FROM %s\nCMD exec %s\n' | DOCKER_BUILDKIT=1 docker build --quiet -t %s -`, toolsImage(t), command, name))
}

// newProject returns the environment in which Docker's clients, outside the guest, run a sample Compose
// file with overrides. There $ZK is the registry, by way of the project's own "zookeeper".
func newProject(t *testing.T, zk *registry, file, overrides string) (env []string) {
	buildImages(t)
	host, port, _ := strings.Cut(zk.relay.Addr, ":")
	standIn(t, "zookeeper:3.9", "nc -ll -p 2181 -e nc "+host+" "+port)
	clientDir := t.TempDir()
	outside(t, `mkdir "$DIR/cli-plugins"; ln -s "$COMPOSE" "$DIR/cli-plugins"`, "DIR="+clientDir, "COMPOSE="+zktest.NeedProgram(t, "docker-compose"))
	env = []string{
		"DOCKER_HOST=tcp://" + guestIP + ":2375", "DOCKER_CONFIG=" + clientDir, "DOCKER_TLS_VERIFY=", "DOCKER_CONTEXT=", "ZK=zookeeper:2181" + zk.Chroot,
		"COMPOSE_FILE=" + checkout(t, "examples/docker/"+file) + string(os.PathListSeparator) + rig.TempFile(t, "overrides.yaml", overrides),
	}
	t.Cleanup(func() {
		if output, _ := tryOutside("docker compose ps --all; docker compose logs --tail 30; docker compose down --timeout 0 --volumes", env...); t.Failed() {
			t.Log(output)
		}
	})
	return env
}

func TestComposeDeploysWithoutAFailedRequest(t *testing.T) {
	zk := newRegistry(t)
	// Health checks would take most of the emulator's time. TestImage has them.
	env := newProject(t, zk, "compose.yaml", `
services:
  orders:
    environment: {ZKSIDECAR_ZK: $ZK, ZKSIDECAR_TAG: "${TAG:-old}"}
    deploy: {replicas: 2}
    healthcheck: {disable: true}
  gateway:
    environment: {ZKSIDECAR_ZK: $ZK}
    healthcheck: {disable: true}
`)
	sh(t, "docker tag orders zksidecar-orders; docker tag zksidecar zksidecar-gateway")
	outside(t, "docker compose up --detach --no-build", env...)
	const orders = "http://127.0.0.1:8054/orders/"
	old := zk.awaitCount("orders", 2)
	for _, addr := range old {
		awaitReply(t, orders, "orders at "+addr)
	}
	if page, err := fetch(http.MethodGet, "http://127.0.0.1:8055/"); err != nil || !strings.Contains(page, old[0]) || strings.Contains(page, `href="fleet`) {
		t.Errorf("the page lacks an instance, or links to a view that refuses this caller: %v", err)
	}

	// A job has the labels of the service, and is no replica.
	onCleanup(t, "docker rm --force --volumes job")
	outside(t, "docker compose run --detach --no-deps --name job --entrypoint orders orders", env...)

	withoutFailures(t, orders, func() {
		if output, err := tryOutside("examples/docker/deploy.sh orders 1s", append(env, "ZK=zookeeper:1")...); err == nil || !strings.Contains(output, "the old ones stay") {
			t.Errorf("a deploy with a wrong --zk gave %v:\n%s", err, output)
		}
		zk.awaitInstances("orders", old...)
		outside(t, "examples/docker/deploy.sh orders", append(env, "TAG=new")...)
	})
	for _, addr := range zk.awaitCount("orders", 2) {
		if slices.Contains(old, addr) {
			t.Errorf("%s was not replaced", addr)
		}
		awaitReply(t, "http://127.0.0.1:8054/new.orders/", "orders at "+addr)
	}
	wantText(t, sh(t, "docker inspect --format '{{.State.Status}}' job; docker rm --force --volumes job"), "running")
	if containers := strings.Fields(outside(t, "docker compose ps --all --quiet orders", env...)); len(containers) != 2 {
		t.Errorf("the containers are %v", containers)
	}
}

func TestSidecarBesideAnUnchangedImage(t *testing.T) {
	zk := newRegistry(t)
	env := newProject(t, zk, "beside.yaml", `
services:
  web-sidecar:
    environment: {ZKSIDECAR_ZK: $ZK}
    healthcheck: {disable: true}
`)
	standIn(t, "nginx:1.28", "orders -listen :80")
	sh(t, "docker tag zksidecar zksidecar-beside-web-sidecar")
	outside(t, "docker compose up --detach --no-build", env...)
	zk.awaitCount("web", 1)

	const web, sidecar = "zksidecar-beside-web-1", "zksidecar-beside-web-sidecar-1"
	sh(t, "kill -KILL $(docker inspect --format '{{.State.Pid}}' "+web+")")
	awaitOutput(t, "docker inspect --format '{{.State.Status}} {{ne .RestartCount 0}} {{.State.Error}}' "+sidecar, "running true")
	awaitOutput(t, "docker exec "+sidecar+" zksidecar ready", "")
	addr := zk.awaitCount("web", 1)[0]
	awaitReply(t, "http://"+addr+"/", "orders at")

	outside(t, "docker compose stop web-sidecar web", env...)
	ends := strings.Fields(sh(t, "docker inspect --format '{{.State.ExitCode}} {{.State.FinishedAt}}' "+sidecar+" "+web))
	if ends[0] != "0" || ends[1] > ends[3] || len(zk.instances("web")) > 0 {
		t.Errorf("the sidecar did not deregister and end before the service: %v", ends)
	}
}
