//go:build interop

package interop

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// shopPage passes on the lane header and nothing else.
const shopPage = `<?php
$lane = $_SERVER['HTTP_X_LANE'] ?? '';
echo "%s($lane) ", trim(file_get_contents('http://%s/pay.com.example.Greeter/whoIsThere', context: stream_context_create(['http' => [
    'method' => 'POST', 'content' => '[]', 'ignore_errors' => true, 'header' => ['Content-Type: application/json', "X-Lane: $lane"],
]])), "\"\n");`

// The chain is gRPC, PHP, Dubbo 2.7, Dubbo 3.3, and Triple. Dubbo 2.7 finds the next provider in the
// registry, and Dubbo 3.3 calls Triple through a sidecar, with no code for lanes.
// Each program adds its name and the lane that it sees.
func TestARequestStaysInItsLaneThroughAChain(t *testing.T) {
	t.Parallel()
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	port := func() string { return strconv.Itoa(zktest.Port(t)) }
	gatePort, stockPort := zktest.Addr(t), hostIP+":"+port() // Dubbo connects to no loopback address
	relay := func(module, name, lane string, groups ...string) *javaPeer {
		f := &fleet{t: t, module: module, zk: zk}
		settings := []string{"provider.warmup=0", byInterface, "registry.parameters.delay-notification=0", "provider.tag=" + lane}
		if module == "dubbo2" { // or two metadata services may choose the same port
			groups = append(groups, "-DDUBBO_PORT_TO_BIND="+strings.Split(groups[0], ",")[2])
		}
		return f.start("Relay", name, settings, groups...)
	}
	var peers []*javaPeer
	for _, lane := range []string{"", "blue"} {
		peers = append(peers,
			relay("dubbo2", lane+"two", lane, "pay,dubbo,"+port()+",bank"),
			relay("dubbo3", lane+"three", lane, "bank,dubbo,"+port()+",stock,tri://"+stockPort, "stock,tri,"+port()))
		startGate(t, zk, lane)
	}
	startShop(t, zk, "")
	greenShop := startShop(t, zk, "green")
	entry := rig.StartSidecar(t, zk, "--upstream", "gate="+gatePort, "--upstream", "stock."+greeter+"="+stockPort)
	awaitReady(peers...)

	conn, err := grpc.NewClient("passthrough:///"+gatePort, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	ask := func(lane string) string {
		var answer wrapperspb.StringValue
		if err := conn.Invoke(metadata.AppendToOutgoingContext(t.Context(), "x-lane", lane), "/shop.Gate/Ask", &answer, &answer); err != nil {
			return err.Error()
		}
		return answer.Value
	}
	for _, c := range [][2]string{
		{"blue", "bluegate shop(blue) bluetwo(blue) bluethree(blue) bluethree(blue)"},
		{"green", "gate greenshop(green) two(green) three(green) three(green)"},
		{"", "gate shop() two() three() three()"},
	} {
		lane, want := c[0], c[1]
		eventuallyEqual(t, "the chain in lane "+lane, want, func() string { return ask(lane) })
		for range 30 {
			if got := ask(lane); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}

	stock := jsonCase{method: "whoIsThere", arguments: "[]", want: `"bluethree(blue)"`}
	jsonCaller("http://"+stockPort).checkWith(t, http.Header{"X-Lane": {"blue"}}, stock)
	// Triple's own JSON is passed on as it is.
	stock.method = greeter + "/whoIsThere"
	jsonCaller("http://"+stockPort).checkWith(t, http.Header{"X-Lane": {"blue"}, "Tri-Service-Group": {"stock"}}, stock)

	// A sidecar's own lane is for calls that name none, for DNS and for the API.
	if _, got := greenShop.Get("/shop/"); got != "greenshop(green) two(green) three(green) three(green)" {
		t.Errorf("a call from the green host gives %s", got)
	}
	if own, usual := greenShop.Instances("shop"), entry.Instances("shop"); len(own) != 1 || slices.Equal(own, usual) {
		t.Errorf("the green host has the instances %v, and another has %v", own, usual)
	}
}

func startInLane(t *testing.T, zk, lane string, flags ...string) *rig.Sidecar {
	if lane != "" {
		flags = append(flags, "--lane", lane)
	}
	return rig.StartSidecar(t, zk, slices.Concat(rig.Fast, []string{"--advertise", "127.0.0.1", "--check", "tcp"}, flags)...)
}

func startShop(t *testing.T, zk, lane string) *rig.Sidecar {
	port := strconv.Itoa(zktest.Port(t))
	sidecar := startInLane(t, zk, lane, "--service", "shop", "--port", port)
	page := rig.TempFile(t, "shop.php", fmt.Sprintf(shopPage, lane+"shop", sidecar.Proxy))
	php := rig.NewProcess(t, zktest.NeedProgram(t, "php"), "-S", "127.0.0.1:"+port, page)
	php.Start()
	return sidecar
}

// startGate starts a gRPC service that knows nothing of lanes. It passes on what OpenTelemetry does.
func startGate(t *testing.T, zk, lane string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	sidecar := startInLane(t, zk, lane, "--service", "gate", "--protocol", "grpc", "--port", port)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		incoming := propagation.HeaderCarrier{"Baggage": metadata.ValueFromIncomingContext(stream.Context(), "baggage")}
		shop, err := getWithBaggage(propagation.Baggage{}.Extract(stream.Context(), incoming), "http://"+sidecar.Proxy+"/shop/")
		if err != nil {
			return err
		}
		return stream.SendMsg(wrapperspb.String(lane + "gate " + shop))
	}))
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(server.Stop)
}

func getWithBaggage(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	propagation.Baggage{}.Inject(ctx, propagation.HeaderCarrier(req.Header))
	res, err := rig.Client.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return string(body), err
}
