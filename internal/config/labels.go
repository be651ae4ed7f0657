package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
)

// LabelPrefix begins each container label that is meant for the sidecar.
const LabelPrefix = "zksidecar."

// These keep one container from taking much of the sidecar, which serves them all.
const (
	maxLabelBytes         = 8 << 10
	maxLabelChecks        = 4
	minLabelCheckInterval = 250 * time.Millisecond
)

// labelKeys are the settings that a label may give. Labels are not trusted, so a new setting is
// refused until it is known to read nothing on the host, and to name no address.
var labelKeys = []string{
	"service", "exclusive", "protocol", "weight", "warmup", "tag", "meta", "format",
	"check", "check-header", "check-status", "check-interval", "check-timeout", "rise", "fall",
}

// notForContainers are the settings that a container does not inherit. The host's checks are
// meant for its own services, and their headers may hold a token.
var notForContainers = slices.Concat(identity, []string{"check", "check-header", "check-status"})

// Advertise is the address that services inherit, or zero if the sidecar is to choose.
func (c *Config) Advertise() netip.Addr { return c.advertise }

// ContainerService makes the service of a container. labels has the keys without LabelPrefix.
// The caller gives the address, from the engine. An invalid IP in it stands for this host's.
func (c *Config) ContainerService(container string, labels map[string]string, at netip.AddrPort) (Service, error) {
	given, err := labelLayer(labels)
	if err != nil {
		return Service{}, err
	}
	given.add(settingNamed("port"), "its port", strconv.Itoa(int(at.Port())))
	alone := Config{Layout: c.Layout, Ensembles: c.Ensembles, Zone: c.Zone}
	alone.Balancer.Lane = c.Balancer.Lane
	s, err := alone.loadService(entry{layer: merge(c.given.without(notForContainers...).without("advertise"), given)})
	if err != nil {
		return Service{}, err
	}
	s.Container = container
	s.Advertise = c.advertise
	if at.Addr().IsValid() {
		s.Advertise = at.Addr()
		s.CheckAdvertised = true
	}
	if given["check-interval"].values != nil && s.Health.Interval < minLabelCheckInterval {
		return Service{}, fmt.Errorf("%scheck-interval must be at least %v", LabelPrefix, minLabelCheckInterval)
	}
	alone.Services = []Service{s}
	return s, alone.checkUnusedCheckSettings()
}

// labelLayer reads labels as the environment is read. It fills in no variable.
func labelLayer(labels map[string]string) (layer, error) {
	l := layer{}
	size := 0
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !slices.Contains(labelKeys, key) {
			return nil, fmt.Errorf("the label %.60q is unknown or not allowed; the keys are port, network, %s", LabelPrefix+key, strings.Join(labelKeys, ", "))
		}
		size += len(labels[key])
		if size > maxLabelBytes {
			return nil, fmt.Errorf("its labels are over the limit of %d bytes", maxLabelBytes)
		}
		l.addLines(settingNamed(key), LabelPrefix+key, labels[key])
	}
	if l["service"].values == nil {
		return nil, errors.New("it has no name to register; add the label " + LabelPrefix + "service")
	}
	if len(l["check"].values) > maxLabelChecks {
		return nil, fmt.Errorf("%scheck has more than %d checks", LabelPrefix, maxLabelChecks)
	}
	for _, text := range l["check"].values {
		if check, err := healthcheck.Parse(text); err != nil || !check.OnlyConnectsToTarget() {
			return nil, errors.New(LabelPrefix + "check can probe only the container's own port; write /path, tcp, grpc or grpc:///SERVICE")
		}
	}
	return l, nil
}

func settingNamed(name string) *Setting {
	return &Settings[slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == name })]
}
