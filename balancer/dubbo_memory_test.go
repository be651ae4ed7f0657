//go:build !race

package balancer_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// largeValueSize is far above what a connection's buffers take.
const largeValueSize = 3 << 20

// largeValue is an argument of a type as JSON, and a result as Hessian.
type largeValue struct {
	javaType, argument string
	result             []byte
}

const (
	teaName = "green tea from the hills of Hangzhou"
	teaLine = `{"item":"` + teaName + `","count":2},`
)

func longListOf(item hessian.Value) []byte {
	return hessian.Append(nil, &hessian.List{Items: slices.Repeat([]hessian.Value{item}, largeValueSize/len(teaLine))})
}

// largeValues are made one at a time, because a larger heap is collected less often.
var largeValues = map[string]func() largeValue{
	"text": func() largeValue {
		text := strings.Repeat("tea 茶\n", largeValueSize/8)
		return largeValue{"java.lang.String", strconv.Quote(text), hessian.Append(nil, hessian.String(text))}
	},
	"bytes": func() largeValue {
		data := bytes.Repeat([]byte{0xff, 0, 1}, largeValueSize/4)
		asPHPWrites := strings.ReplaceAll(base64.StdEncoding.EncodeToString(data), "/", `\/`)
		return largeValue{"byte[]", `"` + asPHPWrites + `"`, hessian.Append(nil, hessian.Binary(data))}
	},
	"a list of objects, and one by getters": func() largeValue {
		return largeValue{"java.util.List<a.Line>", "[" + strings.Repeat(teaLine, largeValueSize/len(teaLine)) + "{}]", longListOf(&hessian.Map{
			Entries: []hessian.Entry{{Key: hessian.String("item"), Value: hessian.String(teaName)}, {Key: hessian.String("class"), Value: hessian.String("a.Line")}},
		})}
	},
	"a map, and a list by fields": func() largeValue {
		var entries strings.Builder
		for i := 0; entries.Len() < largeValueSize; i++ {
			fmt.Fprintf(&entries, `"%s %d":1,`, teaName, i)
		}
		return largeValue{"java.util.Map<java.lang.String,java.lang.Integer>", "{" + entries.String() + `"":0}`, longListOf(&hessian.Object{
			Class: "a.Line", Names: []string{"item", "count"}, Values: []hessian.Value{hessian.String(teaName), hessian.Int(2)},
		})}
	},
}

// It is not parallel, because it measures the whole process.
func TestADubboValueCostsAtMostThreeTimesItsSize(t *testing.T) {
	for name, makeValue := range largeValues {
		v := makeValue()
		v.argument = "[" + v.argument + "]"
		t.Run(name+" over dubbo", func(t *testing.T) { v.measure(t, serveCannedDubbo(t, v.answer)) })
		t.Run(name+" over tri", func(t *testing.T) { v.measure(t, serveCannedTriple(t, v.answer)) })
	}
}

func (v largeValue) answer(head []byte) []byte {
	if bytes.Contains(head, []byte("give")) {
		return v.result
	}
	return hessian.Append(nil, &hessian.Object{Class: "a.Line"}) // which also answers a probe
}

func (v largeValue) measure(t *testing.T, provider catalog.Endpoint) {
	definition := &registry.Definition{
		Methods: map[string][]registry.Method{"take": {{Parameters: []string{v.javaType}, Result: "void"}}, "give": {{Result: "java.lang.Object"}}},
		Classes: map[string]registry.Class{"a.Line": {Fields: map[string]string{"item": "java.lang.String", "count": "short"}}},
	}
	r := start(t)
	r.catalog.SetDefinitionSource(func(context.Context, string, *registry.Instance) *registry.Definition { return definition })
	provider.Methods, provider.Release = "give,take", "3.3.6"
	r.publish("orders", provider)
	check := func(method, body string, size int) {
		// A collection counts as in use what is made while it runs, which is more on a busy machine. So the least figure is the right one.
		times := math.Inf(1)
		for i := 0; i < 3 && times > 3; i++ {
			cost := peakMemory(func() { size = max(size, r.callAndDrop("/orders/"+method, body)) })
			times = float64(cost) / float64(size)
		}
		t.Logf("%s: %.2f times %d bytes", method, times, size)
		if times > 3 {
			t.Errorf("%s takes too much", method)
		}
	}
	check("give", "[]", len(v.result))
	check("take", v.argument, len(v.argument))
}

// peakMemory returns the most bytes that work has had in use, as frequent collections find them.
func peakMemory(work func()) (peak int64) {
	defer debug.SetGCPercent(debug.SetGCPercent(8))
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	live := func() int64 {
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	before, done := live(), make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for tick := time.Tick(200 * time.Microsecond); ; {
			peak = max(peak, live()-before)
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})
	work()
	close(done)
	sampling.Wait()
	return peak
}

// callAndDrop returns the size of the result.
func (r *rig) callAndDrop(target, arguments string) int {
	res, err := r.client.Post(r.url(target), "application/json", strings.NewReader(arguments))
	must(r.t, err)
	defer res.Body.Close()
	size, err := io.Copy(io.Discard, res.Body)
	if err != nil || res.StatusCode != http.StatusOK {
		r.t.Errorf("%s: got %d, %v", target, res.StatusCode, err)
	}
	return int(size)
}

// cannedResults gives the Hessian that answers a call with that start. Its providers keep no large value of their own.
type cannedResults func(head []byte) []byte

func readHead(call io.Reader) []byte {
	head, _ := io.ReadAll(io.LimitReader(call, 200))
	_, _ = io.Copy(io.Discard, call)
	return head
}

func serveCannedDubbo(t *testing.T, results cannedResults) catalog.Endpoint {
	listener, err := net.Listen("tcp", anyPort.String())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		for header := make([]byte, 16); err == nil; {
			if _, err := io.ReadFull(conn, header); err != nil {
				conn.Close()
				return
			}
			result := results(readHead(io.LimitReader(conn, int64(binary.BigEndian.Uint32(header[12:])))))
			reply := rawFrame(0x02, dubbowire.StatusOK, binary.BigEndian.Uint64(header[4:]), hessian.Int(1))
			binary.BigEndian.PutUint32(reply[12:], uint32(1+len(result)))
			_, err = (&net.Buffers{reply, result}).WriteTo(conn)
		}
	}()
	return endpointAt(listener.Addr(), registry.Dubbo)
}

func serveCannedTriple(t *testing.T, results cannedResults) catalog.Endpoint {
	b := serveH2C(t, func(w http.ResponseWriter, req *http.Request) {
		result := results(readHead(req.Body))
		wrapper := binary.AppendUvarint([]byte("\n\bhessian4\x12"), uint64(len(result)))
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = (&net.Buffers{binary.BigEndian.AppendUint32([]byte{0}, uint32(len(wrapper)+len(result))), wrapper, result}).WriteTo(w)
	})
	b.Protocol = registry.Triple
	return b.Endpoint
}
