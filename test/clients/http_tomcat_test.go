//go:build clients

package clients

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// tomcatHome is where Debian's packages put Tomcat.
const tomcatHome = "/usr/share/tomcat10"

func TestTomcat(t *testing.T) {
	t.Parallel()
	_, err := os.Stat(tomcatHome + "/lib/catalina.jar")
	zktest.Need(t, err)
	s, addr := startFixture(t), zktest.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	tomcat := rig.NewProcess(t, zktest.NeedProgram(t, "java"), "-XX:TieredStopAtLevel=1",
		"-cp", tomcatHome+"/lib/*:"+tomcatHome+"/bin/tomcat-juli.jar", "testdata/TomcatServer.java", port, t.TempDir())
	tomcat.Start()
	tomcat.AwaitOutput("Starting ProtocolHandler")
	s.register(t, "stock_api", "http", addr)

	curl := func(args ...string) string {
		return rig.Output(t, "curl", append([]string{"--disable", "--silent", "--show-error", "--noproxy", "*"}, args...)...)
	}
	if got := curl("-H", "Host: stock_api.zk.local", "http://"+s.Proxy+"/items"); !strings.Contains(got, "HTTP Status 400") {
		t.Errorf("Tomcat did not refuse an underscore in the Host: %q", got)
	}
	if got := curl("-H", "Host: stock-api.zk.local", "http://"+s.Proxy+"/items"); got != "/items session=false" {
		t.Errorf("with a hyphen in the Host: %q", got)
	}
	if got := curl("--location", "--cookie", "", "http://"+s.Proxy+"/stock_api/login"); got != "/account session=true" {
		t.Errorf("after a redirect and a cookie, with routing by path: %q", got)
	}
}
