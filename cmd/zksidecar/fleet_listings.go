package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

// listServicesLong is `services --long`.
func listServicesLong(c *cli.Context) error {
	if _, err := operands(c, 0, 0); err != nil {
		return err
	}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		services, readErr := r.Services(ctx)
		if len(services) == 0 && readErr != nil {
			return readErr
		}
		header := []string{"SERVICE", "HEALTHY", "SICK", "DISABLED", "STANDBY", "OVERRIDES", "POLICY"}
		anyFenced := slices.ContainsFunc(services, func(s fleet.Service) bool { return s.Fenced > 0 })
		if anyFenced {
			header = slices.Insert(header, 5, "FENCED")
		}
		err := printList(c, services, header, func(s fleet.Service) []string {
			row := []string{s.Name}
			for _, count := range []int{s.Healthy, s.Sick, s.Disabled, s.Standby, len(s.Overrides)} {
				row = append(row, strconv.Itoa(count))
			}
			if anyFenced {
				row = slices.Insert(row, 5, strconv.Itoa(s.Fenced))
			}
			return append(row, cmp.Or(s.Policy.String(), "-"))
		})
		return cmp.Or(err, incomplete(cmp.Or(readErr, fleet.Incomplete(services))))
	})
}

// listAllInstances is `instances --all` and `instances --host`.
func listAllInstances(c *cli.Context) error {
	args, err := operands(c, 0, 1)
	if err != nil {
		return err
	}
	target := fleet.Target{Service: catalog.PlainName(strings.Join(args, ""), usualDomains)}
	if c.IsSet("host") {
		target, err = parseTarget(c, args)
		if err != nil {
			return err
		}
	}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		matches, readErr := r.Select(ctx, target, net.DefaultResolver)
		if len(matches) == 0 && readErr != nil {
			return readErr
		}
		var instances []fleet.Instance
		for _, m := range matches {
			instances = append(instances, m.Instances...)
		}
		header := []string{"SERVICE", "ADDRESS", "STATE", "FOR", "PROTOCOL", "WEIGHT", "LABELS", "WHY"}
		return cmp.Or(printList(c, instances, header, stateRow), incomplete(readErr), noteRoutingRules(ctx, c, matches))
	})
}

// noteRoutingRules names the rules of a service that was asked for. For a whole fleet, that would list the configuration center once for each service.
func noteRoutingRules(ctx context.Context, c *cli.Context, matches []fleet.Match) error {
	if !c.Args().Present() {
		return nil
	}
	for _, m := range matches {
		routed, err := m.Service.Routed(ctx)
		if err != nil {
			return incomplete(err)
		}
		for _, rule := range api.NewRoutingRules(routed) {
			if rule.InForce != "" {
				fmt.Fprintln(c.App.ErrWriter, "note:", printable(m.Service.Name+" has the rule "+rule.Name+": "+rule.InForce))
			}
			if rule.Problem != "" {
				fmt.Fprintln(c.App.ErrWriter, "note:", printable("for "+m.Service.Name+", "+rule.NotObeyed()))
			}
		}
	}
	return nil
}

func stateRow(in fleet.Instance) []string {
	age, weight := "-", "-"
	if !in.Since.IsZero() {
		age = admin.Age(time.Since(in.Since))
	}
	if in.Protocol != "" {
		weight = strconv.Itoa(in.Weight)
	}
	labels := api.Instance{Tags: in.Tags, Zone: in.Zone, Ensembles: in.Ensembles, Group: in.Group, Version: in.Version, DubboTag: in.DubboTag}.Labels()
	return []string{
		in.Service, in.Address(), string(in.State), age, cmp.Or(in.Protocol, "-"), weight,
		cmp.Or(strings.Join(labels, " "), "-"), cmp.Or(strings.Join(in.Why(), "; "), "-"),
	}
}
