// Command demo runs a private ZooKeeper, three orders services with their
// sidecars, and a consumer's sidecar, all on loopback, and shows them at work.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	bin := flag.String("bin", "bin", "directory that holds zksidecar and orders")
	exit := flag.Bool("exit", false, "exit after the tour instead of waiting for Ctrl-C")
	zkPort := flag.Int("zk-port", 2181, "port of the demo's ZooKeeper, or 0 for a free one")
	flag.Parse()
	if err := demo(*bin, *zkPort, *exit); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(bin string, zkPort int, exit bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "zksidecar-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	f := &fleet{bin: bin, dir: dir}
	defer f.stop()
	err = f.start(zkPort)
	if err == nil {
		err = tour(ctx, f)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		log, _ := os.ReadFile(f.logPath())
		return fmt.Errorf("%w\n%s", err, log)
	case !exit:
		fmt.Println("\nPress Ctrl-C to stop everything.")
		<-ctx.Done()
	}
	fmt.Println("\nStopping.")
	return nil
}
