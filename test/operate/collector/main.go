// Command collector runs the OpenTelemetry Collector's own OTLP receiver, and prints each span as a line of JSON.
// Its arguments are http or grpc, an address, and for TLS the files of a certificate and its key.
// It is a module of its own, to keep the collector out of the sidecar's dependencies.
// The rest of the collector is left out, because it takes minutes to compile.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

type line struct {
	Name, Kind, Status, Trace, ID, Parent string
	Attributes, Resource                  map[string]string
}

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	protocol := "protocols::" + os.Args[1]
	keys := map[string]any{protocol + "::endpoint": os.Args[2]}
	if len(os.Args) > 3 {
		keys[protocol+"::tls::cert_file"], keys[protocol+"::tls::key_file"] = os.Args[3], os.Args[4]
	}
	check(confmap.NewFromStringMap(keys).Unmarshal(config))
	printer, err := consumer.NewTraces(printSpans)
	check(err)
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	server, err := factory.CreateTraces(ctx, settings, config, printer)
	check(err)
	check(server.Start(ctx, componenttest.NewNopHost()))
	fmt.Println("listening")
	select {}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printSpans(_ context.Context, traces ptrace.Traces) error {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				check(json.NewEncoder(os.Stdout).Encode(line{
					Name: s.Name(), Kind: s.Kind().String(), Status: s.Status().Code().String(),
					Trace: s.TraceID().String(), ID: s.SpanID().String(), Parent: s.ParentSpanID().String(),
					Attributes: texts(s.Attributes()), Resource: texts(resource.Resource().Attributes()),
				}))
			}
		}
	}
	return nil
}

func texts(attributes pcommon.Map) map[string]string {
	all := map[string]string{}
	for key, value := range attributes.All() {
		all[key] = value.AsString()
	}
	return all
}
