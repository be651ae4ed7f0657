//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// httpHost is the name by which every proxy routes.
const httpHost = "orders.zk.local"

var (
	smallBody = strings.Repeat("0123456789", 20)
	largeBody = strings.Repeat("0123456789abcdef", 1<<16)
)

// httpProxy is a running proxy in front of the three instances.
type httpProxy struct {
	name string
	ours bool // the sidecar or its last release
	pid  int
	// Its ports for HTTP and for raw TCP, which not all have. The bulk ones are set
	// up for large bodies, where that takes other settings.
	http, bulk, tcp, tcpBulk string
	// h2 takes HTTP/2 without TLS, and passes it on as that.
	h2 string
	// https takes HTTP/1 without TLS, and passes it on with TLS.
	https string
}

// nginxConfig wraps the inside of an http block in settings that keep nginx out of
// the system's directories.
func nginxConfig(http string) string {
	return `
		daemon off; master_process off; pid nginx.pid; error_log stderr;
		worker_rlimit_nofile 16000;
		events { worker_connections 15000; }
		http {
			access_log off; keepalive_requests 100000000; keepalive_timeout 300s;
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
			uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			` + http + `
		}`
}

func startNginx(t *testing.T, http string) int {
	config := writeFile(t, "nginx.conf", nginxConfig(http))
	return startPeer(t, tool(t, "nginx"), "-p", filepath.Dir(config), "-c", config, "-e", "stderr")
}

// httpInstances are the addresses of three instances for each protocol.
type httpInstances struct {
	http1, h2c, https []string
	// authority is the file of the certificate that signed those of https.
	authority string
}

// startHTTPInstances serves all of them from one nginx, on the load's cores.
func startHTTPInstances(t *testing.T) httpInstances {
	three := func() []string { return []string{zktest.Addr(t), zktest.Addr(t), zktest.Addr(t)} }
	authority := rig.Issue(t, "authority", nil)
	identity := rig.Issue(t, "orders", authority)
	instances := httpInstances{three(), three(), three(), authority.CertFile}
	tls := each("listen ADDR ssl;", instances.https) +
		fmt.Sprintf("ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %s;", identity.CertFile, identity.KeyFile)
	pid := startNginx(t, fmt.Sprintf(`
		server {
			%s %s
			default_type application/json; sendfile on;
			add_header Cache-Control no-store; add_header X-Request-Id $connection_requests;
			location /small { return 200 %[3]s; }
			location /chunked { ssi on; ssi_types *; return 200 %[3]s; } # a filter hides the length
			location /upload { client_body_buffer_size 128k; mirror /nothing; empty_gif; error_page 405 = /small; } # a mirror reads the body first
			location /nothing { return 204; }
			location /large { alias %s; }
		}`, each("listen ADDR;", instances.http1), each("listen ADDR http2;", instances.h2c)+tls, smallBody, writeFile(t, "large", largeBody)))
	pin(t, pid, loadCores(t))
	return instances
}

// httpStarter starts a proxy. One that is optional and not installed has pid 0.
type httpStarter func(t *testing.T, instances httpInstances) httpProxy

var httpPeers = []httpStarter{startHAProxy, startNginxProxy, startTraefik, startCaddy}

// each formats every address, and joins the results.
func each(format string, addrs []string) string {
	var joined strings.Builder
	for i, addr := range addrs {
		joined.WriteString(strings.NewReplacer("ADDR", addr, "INDEX", fmt.Sprint(i)).Replace(format))
	}
	return joined.String()
}

func startHAProxy(t *testing.T, instances httpInstances) httpProxy {
	program := tool(t, "haproxy")
	p := httpProxy{name: versioned(t, "HAProxy", program, "-v"), http: zktest.Addr(t), bulk: zktest.Addr(t), tcp: zktest.Addr(t), tcpBulk: zktest.Addr(t), h2: zktest.Addr(t), https: zktest.Addr(t)}
	p.pid = startPeer(t, program, "-db", "-f", writeFile(t, "haproxy.cfg", fmt.Sprintf(`
global
	nbthread 1
	maxconn 10500
	no strict-limits
defaults
	mode http
	balance roundrobin
	http-reuse always
	option forwardfor
	timeout connect 1s
	timeout client 300s
	timeout server 300s
frontend plain
	bind %[1]s
	use_backend orders if { req.hdr(host) -i %[4]s }
frontend spliced
	bind %[2]s
	option splice-request
	option splice-response
	use_backend orders if { req.hdr(host) -i %[4]s }
backend orders
%[5]s
listen raw
	mode tcp
	bind %[3]s
%[5]s
listen raw-spliced
	mode tcp
	bind %[6]s
	option splice-response
%[5]s
listen h2
	bind %[7]s proto h2
%[8]s
listen https
	bind %[9]s
%[10]s`, p.http, p.bulk, p.tcp, httpHost, each("\tserver sINDEX ADDR\n", instances.http1), p.tcpBulk,
		p.h2, each("\tserver sINDEX ADDR proto h2\n", instances.h2c), p.https, each("\tserver sINDEX ADDR ssl ca-file "+instances.authority+"\n", instances.https))))
	return p
}

func startNginxProxy(t *testing.T, instances httpInstances) httpProxy {
	addr := zktest.Addr(t)
	pid := startNginx(t, fmt.Sprintf(`
		upstream orders { %s keepalive 128; keepalive_requests 100000000; }
		server {
			listen %s backlog=4096; server_name %s;
			location / {
				proxy_pass http://orders; proxy_http_version 1.1; proxy_max_temp_file_size 0; client_body_buffer_size 128k;
				proxy_set_header Connection ""; proxy_set_header Host $http_host;
				proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			}
		}`, each("server ADDR; ", instances.http1), addr, httpHost))
	return httpProxy{name: versioned(t, "nginx", tool(t, "nginx"), "-v"), pid: pid, http: addr, bulk: addr}
}

func startTraefik(t *testing.T, instances httpInstances) httpProxy {
	program, ok := optionalTool(t, "traefik")
	if !ok {
		return httpProxy{}
	}
	routes := writeFile(t, "routes.yml", fmt.Sprintf(`
http:
  routers:
    orders: {entryPoints: [http], rule: 'Host("%[1]s")', service: orders}
    h2: {entryPoints: [h2], rule: 'Host("%[1]s")', service: h2}
  services: {orders: {loadBalancer: {servers: [%s]}}, h2: {loadBalancer: {servers: [%s]}}}
tcp:
  routers: {orders: {entryPoints: [tcp], rule: 'HostSNI("*")', service: orders}}
  services: {orders: {loadBalancer: {servers: [%s]}}}
`, httpHost, each(`{url: "http://ADDR"},`, instances.http1), each(`{url: "h2c://ADDR"},`, instances.h2c), each(`{address: "ADDR"},`, instances.http1)))
	addr, tcp, h2 := zktest.Addr(t), zktest.Addr(t), zktest.Addr(t)
	pid := startPeer(t, program, "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.http.address="+addr, "--entryPoints.tcp.address="+tcp, "--entryPoints.h2.address="+h2, "--providers.file.filename="+routes)
	return httpProxy{name: versioned(t, "Traefik", program, "version"), pid: pid, http: addr, bulk: addr, tcp: tcp, tcpBulk: tcp, h2: h2}
}

func startCaddy(t *testing.T, instances httpInstances) httpProxy {
	program, ok := optionalTool(t, "caddy")
	if !ok {
		return httpProxy{}
	}
	port, h2Port := zktest.Port(t), zktest.Port(t)
	pid := startPeer(t, program, "run", "--adapter", "caddyfile", "--config", writeFile(t, "Caddyfile", fmt.Sprintf(`
{
	admin off
	auto_https off
	persist_config off
	servers {
		protocols h1 h2 h2c
	}
}
http://%s:%d {
	bind 127.0.0.1
	reverse_proxy %s
}
http://%[1]s:%[4]d {
	bind 127.0.0.1
	reverse_proxy %[5]s
}
`, httpHost, port, strings.Join(instances.http1, " "), h2Port, each("h2c://ADDR ", instances.h2c))))
	addr := fmt.Sprint("127.0.0.1:", port)
	return httpProxy{name: versioned(t, "Caddy", program, "version"), pid: pid, http: addr, bulk: addr, h2: fmt.Sprint("127.0.0.1:", h2Port)}
}
