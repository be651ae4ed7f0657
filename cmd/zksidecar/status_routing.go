package main

import (
	"fmt"

	"github.com/zksidecar/zksidecar/internal/api"
)

// routingRows name a service's routing rules, and the instances that they or the lane keep from this sidecar.
func routingRows(f api.Followed) (rows [][]string) {
	for _, rule := range f.RoutingRules {
		if rule.InForce != "" {
			rows = append(rows, []string{"  rule", rule.Name + ": " + rule.InForce})
		}
		if rule.Problem != "" {
			rows = append(rows, []string{"  problem", rule.NotObeyed()})
		}
	}
	for _, line := range leftOut(f.Tagged) {
		rows = append(rows, []string{"  left out", line})
	}
	return rows
}

// leftOut says why each of the first few instances gets no traffic.
func leftOut(instances []api.Instance) (lines []string) {
	for _, in := range instances[:min(len(instances), briefStates)] {
		lines = append(lines, fmt.Sprintf("%s: %s", in.AddrPort(), in.Why))
	}
	if more := len(instances) - briefStates; more > 0 {
		lines = append(lines, fmt.Sprintf("%d more", more))
	}
	return lines
}
