package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
)

func TestServicesRegisterInTheSidecarsLane(t *testing.T) {
	c := mustLoad(t, from(t, "services:\n- {service: a, port: 1}\n- {service: b, port: 2, meta: [dubbo.tag=gray]}\n", "lane=blue"))
	container, err := fromLabels(t, "lane: green")
	if err != nil {
		t.Fatal(err)
	}
	for want, s := range map[string]Service{"blue": c.Services[0], "gray": c.Services[1], "green": container} {
		if !slices.Equal(s.Meta, []registry.Param{{Key: "dubbo.tag", Value: want}}) {
			t.Errorf("%s has %v, want the lane %s", s.Name, s.Meta, want)
		}
	}
}

func TestBadLaneSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"lane=a|b": "not a lane", "lane=blue exclusive=true": "--exclusive cannot", "lane=blue format=both": "--lane cannot",
		"lane-header=off": "--ignore-lanes", "lane-header=X-Lane:": "such as X-Lane", "lane-header=Content-Length": "no other use",
	} {
		if _, err := Load(from(t, "", strings.Fields("service=a port=1 "+settings)...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", settings, err)
		}
	}
}
