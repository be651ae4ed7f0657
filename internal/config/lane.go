package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

const laneParam = "dubbo.tag"

var (
	laneHeaderPattern = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,128}$`)
	// takenHeaders matches those that the balancer needs for something else.
	takenHeaders = regexp.MustCompile(`(?i)^(host|baggage|cookie|authorization|via|te|trailer|expect|upgrade|connection|keep-alive|transfer-encoding|(content|proxy|x-forwarded|x-dubbo)-.*)$`)
)

func parseLane(text string) (string, error) {
	if !zonePattern.MatchString(text) || len(text) > 63 {
		return "", fmt.Errorf("%.80q is not a lane; use up to 63 letters, digits, -, _ and dots, as in blue", text)
	}
	return text, nil
}

func parseLaneHeader(text string) (string, error) {
	switch {
	case strings.EqualFold(text, "off"):
		return "", errors.New("a request has other ways to name a lane; --ignore-lanes turns all of them off")
	case !laneHeaderPattern.MatchString(text), takenHeaders.MatchString(text):
		return "", fmt.Errorf("%.80q cannot name a lane; give a header that has no other use, such as X-Lane", text)
	}
	return text, nil
}

// addLane registers a service in the sidecar's lane, unless --meta gives it its own.
func (s *Service) addLane(lane string) error {
	switch {
	case lane == "" || slices.ContainsFunc(s.Meta, func(m registry.Param) bool { return m.Key == laneParam }):
		return nil
	case s.Exclusive:
		return errors.New("--exclusive cannot be used with --lane: the copy could become the one primary, which only its lane would reach")
	case slices.Contains(s.Formats, registry.FormatCurator):
		return errors.New("--lane cannot be said in --format curator, whose consumers would send it all requests: use --format dubbo")
	}
	s.Meta = append(s.Meta, registry.Param{Key: laneParam, Value: lane})
	return nil
}
