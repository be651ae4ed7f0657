// Package zktest starts real ZooKeeper servers on loopback, for tests and the demo.
package zktest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Installation is a copy of ZooKeeper that can be run.
type Installation struct {
	Java      string
	ClassPath string
	CLI       string // zkCli.sh
}

// Find looks for ZooKeeper in $ZOOKEEPER_HOME, Debian's package and Homebrew's.
func Find() (Installation, error) {
	found, ok := findJars()
	if !ok {
		return Installation{}, errors.New("ZooKeeper is not installed: run `make zookeeper`, or set ZOOKEEPER_HOME to an unpacked release")
	}
	if found.Java == "" {
		java, err := exec.LookPath("java")
		if err != nil {
			return Installation{}, errors.New("ZooKeeper needs java on the PATH")
		}
		found.Java = java
	}
	return found, nil
}

func findJars() (Installation, bool) {
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		return Installation{ClassPath: filepath.Join(home, "lib", "*"), CLI: filepath.Join(home, "bin", "zkCli.sh")}, exists(filepath.Join(home, "lib"))
	}
	if exists("/usr/share/java/zookeeper.jar") {
		jars := []string{"zookeeper", "slf4j-simple", "netty-codec"}
		for i, jar := range jars {
			jars[i] = "/usr/share/java/" + jar + ".jar"
		}
		return Installation{ClassPath: strings.Join(jars, ":"), CLI: "/usr/share/zookeeper/bin/zkCli.sh"}, true
	}
	for _, brew := range []string{"/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"} {
		if home := brew + "/opt/zookeeper/libexec"; exists(home) {
			return Installation{Java: brew + "/opt/openjdk/bin/java", ClassPath: home + "/*:" + home + "/lib/*", CLI: home + "/bin/zkCli.sh"}, true
		}
	}
	return Installation{}, false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Need ends a test whose dependency is missing, as err says. It is a skip under
// plain `go test`, and a failure when $ZKTEST_STRICT is set, as make does.
func Need(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("ZKTEST_STRICT") != "":
		t.Fatal(err)
	default:
		t.Skip(err)
	}
}

// NeedProgram returns the path of a program, or ends the test as Need does.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Need(t, err)
	return path
}
