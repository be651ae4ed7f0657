// Command orders is a sample service. It knows nothing of ZooKeeper.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	listen := flag.String("listen", ":8080", "address to listen on")
	flag.Parse()
	if err := serve(*listen); err != nil {
		log.Fatal(err)
	}
}

func serve(addr string) error {
	// A broken instance fails its check. A sick one passes its check, and fails its requests.
	var broken, sick atomic.Bool
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintln(w, "orders at", r.Context().Value(http.LocalAddrContextKey))
	})
	http.HandleFunc("POST /break", func(http.ResponseWriter, *http.Request) { broken.Store(true) })
	http.HandleFunc("POST /sick", func(http.ResponseWriter, *http.Request) { sick.Store(true) })
	http.HandleFunc("POST /mend", func(http.ResponseWriter, *http.Request) {
		broken.Store(false)
		sick.Store(false)
	})
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			http.Error(w, "broken on request", http.StatusServiceUnavailable)
		}
	})

	// Finishing open requests on SIGTERM is a service's part in a lossless deploy.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	server := &http.Server{Addr: addr, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}
