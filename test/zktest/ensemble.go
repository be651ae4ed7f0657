package zktest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// readyWithin allows for a JVM on a machine that is busy with other tests.
const readyWithin = 90 * time.Second

// Options describes an ensemble. The zero value is one server with a 200 ms tick,
// which grants session timeouts from 400 ms to a minute.
type Options struct {
	Servers int
	// Port is the first server's client port. Without it, a free one is taken.
	Port int
	// Config holds more lines for zoo.cfg. They override the usual ones.
	Config []string
	// JVMFlags are added to the java command.
	JVMFlags []string
	// ClassPath runs another ZooKeeper than the installed one.
	ClassPath string
	// PeerRoute, if set, gives the address at which server from reaches the quorum
	// port of server to, which listens on addr. A Relay there can cut the two apart.
	PeerRoute func(from, to int, addr string) string
}

// Ensemble is a set of running servers.
type Ensemble struct {
	Servers []*Server
}

// Launch starts an ensemble with its files under dir, and waits until it serves.
func Launch(dir string, opts Options) (*Ensemble, error) {
	installed, err := Find()
	if err != nil {
		return nil, err
	}
	opts, err = withChosenVariant(opts)
	if err != nil {
		return nil, err
	}
	members := make([]member, max(1, opts.Servers))
	for i := range members {
		for _, port := range []*int{&members[i].client, &members[i].quorum, &members[i].election} {
			*port, err = ReservePort()
			if err != nil {
				return nil, err
			}
		}
	}
	if opts.Port != 0 {
		// Another ZooKeeper on that port would answer, and be taken for ours.
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", opts.Port))
		if err != nil {
			return nil, err
		}
		listener.Close()
		members[0].client = opts.Port
	}
	e := &Ensemble{}
	for i, m := range members {
		s := &Server{Addr: fmt.Sprintf("127.0.0.1:%d", m.client), Dir: filepath.Join(dir, "zk"+strconv.Itoa(i+1))}
		config, data := filepath.Join(s.Dir, "zoo.cfg"), filepath.Dir(s.DataDir())
		if err := errors.Join(
			os.MkdirAll(data, 0o700),
			os.WriteFile(filepath.Join(data, "myid"), []byte(strconv.Itoa(i+1)), 0o600),
			os.WriteFile(config, []byte(zooConfig(opts, data, members, i)), 0o600),
		); err != nil {
			return nil, err
		}
		s.command = append([]string{
			installed.Java, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
			"-Dzookeeper.preAllocSize=1024", "-Dzookeeper.forceSync=no", "-Dzookeeper.extendedTypesEnabled=true",
			"-Dzookeeper.fastleader.maxNotificationInterval=1000", "-Dzookeeper.jmx.log4j.disable=true",
		}, opts.JVMFlags...)
		s.command = append(s.command, "-cp", cmp.Or(opts.ClassPath, installed.ClassPath),
			"org.apache.zookeeper.server.quorum.QuorumPeerMain", config)
		e.Servers = append(e.Servers, s)
	}
	if err := e.Start(); err != nil {
		e.Kill()
		return nil, err
	}
	return e, nil
}

type member struct{ client, quorum, election int }

func zooConfig(opts Options, dataDir string, members []member, self int) string {
	lines := []string{
		"tickTime=200", "initLimit=50", "syncLimit=10", "maxSessionTimeout=60000", "maxClientCnxns=0",
		"admin.enableServer=false", "4lw.commands.whitelist=*", "dataDir=" + dataDir,
		"clientPortAddress=127.0.0.1", "clientPort=" + strconv.Itoa(members[self].client),
	}
	for i, m := range members {
		if len(members) == 1 {
			break
		}
		quorum := fmt.Sprintf("127.0.0.1:%d", m.quorum)
		if opts.PeerRoute != nil && i != self {
			quorum = opts.PeerRoute(self, i, quorum)
		}
		lines = append(lines, fmt.Sprintf("server.%d=%s:%d", i+1, quorum, m.election))
	}
	return strings.Join(append(lines, opts.Config...), "\n") + "\n"
}

// ConnectString names every server.
func (e *Ensemble) ConnectString() string {
	addrs := make([]string, len(e.Servers))
	for i, s := range e.Servers {
		addrs[i] = s.Addr
	}
	return strings.Join(addrs, ",")
}

// Start starts the servers that are down, and waits until all serve.
func (e *Ensemble) Start() error {
	for _, s := range e.Servers {
		if err := s.Start(); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(readyWithin)
	for _, s := range e.Servers {
		for s.Mode() == "" {
			select {
			case <-s.child.Done():
			case <-time.After(50 * time.Millisecond):
				if time.Now().Before(deadline) {
					continue
				}
			}
			log, _ := os.ReadFile(s.logPath())
			return fmt.Errorf("ZooKeeper at %s did not start; its log ends:\n%s", s.Addr, log[max(0, len(log)-3000):])
		}
	}
	return nil
}

// Kill ends every server.
func (e *Ensemble) Kill() {
	for _, s := range e.Servers {
		s.Kill()
	}
}

// Leader returns the server that leads, or nil.
func (e *Ensemble) Leader() *Server {
	for _, s := range e.Servers {
		if mode := s.Mode(); mode == "leader" || mode == "standalone" {
			return s
		}
	}
	return nil
}
