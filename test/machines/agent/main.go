// Command agent runs inside the guest of test/machines, and does what the tests ask.
// It has no authentication, because the guest's only link leads to the tests.
//
//	POST /run         runs the body with sh -e. A status other than 0 gives 500
//	PUT /files/PATH   replaces a file, with mode 755
//	an absolute URL   is requested from inside the guest, as by a proxy
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {},
		Transport: &http.Transport{DisableKeepAlives: true},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /run", run)
	mux.HandleFunc("PUT /files/{path...}", func(w http.ResponseWriter, r *http.Request) {
		if err := replace("/"+r.PathValue("path"), r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	log.Fatal(http.ListenAndServe(":7000", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.IsAbs() {
			proxy.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})))
}

func run(w http.ResponseWriter, r *http.Request) {
	script, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", string(script))
	// Without systemd's variables, so that a sidecar does not take itself for a unit.
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second // a process in the background may hold the output open
	output, err := cmd.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		w.WriteHeader(http.StatusInternalServerError)
		output = fmt.Appendln(output, err)
	}
	_, _ = w.Write(output)
}

// replace renames the new file into place, so that it also works on a running program.
func replace(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), os.Rename(path+".new", path))
}
