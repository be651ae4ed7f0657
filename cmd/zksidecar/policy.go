package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
)

var dottedVersion = regexp.MustCompile(`(^|\.)v?\d+\.\d`)

func policyCommand() *cli.Command {
	return &cli.Command{
		Name:        "policy",
		Category:    toZooKeeper,
		Usage:       "show or change how every sidecar calls a service",
		Description: registry.PolicyHelp(),
		Subcommands: []*cli.Command{{
			Name:      "get",
			Usage:     "print a service's policy",
			ArgsUsage: "NAME",
			Flags:     fleetFlags(jsonFlag()),
			Action:    getPolicy,
		}, {
			Name:        "set",
			Usage:       "set keys, and leave the others as they are",
			Description: registry.PolicyHelp(),
			ArgsUsage:   "NAME KEY=VALUE...",
			Flags: fleetFlags(jsonFlag(), byFlag(),
				&cli.BoolFlag{Name: "force", Usage: "take the service's name and the selectors as they are written", DisableDefaultText: true}),
			Action: setPolicy,
		}, {
			Name:      "unset",
			Usage:     "return keys to their defaults",
			ArgsUsage: "NAME KEY...",
			Flags:     fleetFlags(jsonFlag(), byFlag()),
			Action:    unsetPolicy,
		}},
	}
}

func getPolicy(c *cli.Context) error {
	args, err := operands(c, 1, 1)
	if err != nil {
		return err
	}
	return withPolicyOf(c, args[0], func(ctx context.Context, r fleet.Reader, service string) (registry.Policy, error) {
		return r.Policy(ctx, service)
	})
}

func setPolicy(c *cli.Context) error {
	args, err := operands(c, 2, math.MaxInt)
	if err != nil {
		return err
	}
	var edit registry.PolicyEdit
	for _, word := range args[1:] {
		key, value, _ := strings.Cut(word, "=")
		if slices.ContainsFunc(edit.Set.Entries(), func(e registry.PolicyEntry) bool { return e.Key == key }) {
			return usageErrorf("%s is given twice; give it once", key)
		}
		if err := edit.Set.Set(key, value); err != nil {
			return usageErrorf("%w", err)
		}
	}
	return editPolicy(c, args[0], edit)
}

func unsetPolicy(c *cli.Context) error {
	args, err := operands(c, 2, math.MaxInt)
	if err != nil {
		return err
	}
	return editPolicy(c, args[0], registry.PolicyEdit{Unset: args[1:]})
}

func editPolicy(c *cli.Context, name string, edit registry.PolicyEdit) error {
	return withPolicyOf(c, name, func(ctx context.Context, r fleet.Reader, service string) (registry.Policy, error) {
		if err := checkSplit(ctx, c, r, service, edit.Set.Split); err != nil {
			return registry.Policy{}, err
		}
		if err := findFallback(ctx, c, r, &edit.Set); err != nil {
			return registry.Policy{}, err
		}
		policy, err := r.EditPolicy(ctx, service, edit, authorOf(c))
		if errors.Is(err, registry.ErrUnknownPolicyKey) {
			err = usageErrorf("%w", err)
		}
		return policy, err
	})
}

// withPolicyOf calls act with the registry's name for a service, and prints what it returns.
func withPolicyOf(c *cli.Context, name string, act func(context.Context, fleet.Reader, string) (registry.Policy, error)) error {
	return withRemembered(c, name, func(ctx context.Context, r fleet.Reader, service string) error {
		policy, err := act(ctx, r, service)
		if err != nil {
			return err
		}
		return printPolicy(c, service, api.NewPolicy(policy))
	})
}

// withRemembered calls act with the registry's name for a service, which need not have an instance now.
func withRemembered(c *cli.Context, name string, act func(context.Context, fleet.Reader, string) error) error {
	name = catalog.PlainName(name, usualDomains)
	if name == "" {
		return wrongArguments(c)
	}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		service, err := r.Find(ctx, name)
		if errors.Is(err, catalog.ErrUnknown) {
			// A policy outlasts its service, and may be set before the first instance starts.
			if c.Bool("force") || r.Remembers(ctx, name) {
				service, err = name, nil
			} else if c.Command.Name == "set" {
				err = fmt.Errorf("%w; --force sets a policy before the first instance starts", err)
			}
		}
		if err != nil {
			return err
		}
		return act(ctx, r, service)
	})
}

func printPolicy(c *cli.Context, service string, policy *api.Policy) error {
	switch {
	case c.Bool("json"):
		return printJSON(c.App.Writer, cmp.Or(policy, &api.Policy{Keys: map[string]string{}}))
	case policy == nil:
		fmt.Fprintln(c.App.ErrWriter, "note:", printable(service), "has no policy")
		return nil
	}
	for _, entry := range policy.Entries() {
		if err := printLine(c, entry); err != nil {
			return err
		}
	}
	if policy.ChangedBy != "" {
		fmt.Fprintln(c.App.ErrWriter, "note:", printable(policy.Origin()))
	}
	return nil
}

// findFallback gives the fallback its name in the registry.
func findFallback(ctx context.Context, c *cli.Context, r fleet.Reader, policy *registry.Policy) error {
	if policy.Fallback == "" {
		return nil
	}
	name := catalog.PlainName(policy.Fallback, usualDomains)
	found, err := r.Find(ctx, name)
	switch {
	case err == nil:
		name = found
	case !errors.Is(err, catalog.ErrUnknown):
		return err
	case !c.Bool("force"):
		// A service that has never had an instance is known by its policy.
		if own, _ := r.Policy(ctx, name); own.IsZero() {
			return fmt.Errorf("the fallback %w; --force takes it as it is", err)
		}
	}
	return policy.Set("fallback", name)
}

// checkSplit refuses a selector that looks like a slip for one that an instance has. Any other
// may match nothing yet, since a split is best set before its canary starts.
func checkSplit(ctx context.Context, c *cli.Context, r fleet.Reader, name string, split []registry.Share) error {
	if len(split) == 0 {
		return nil
	}
	service, err := r.Service(ctx, name)
	if err != nil {
		return err
	}
	var (
		instances []registry.Instance
		known     []string
	)
	for _, in := range service.Instances {
		labeled := registry.Instance{Protocol: in.Protocol, Tags: in.Tags, Zone: in.Zone, Ensembles: in.Ensembles, Group: in.Group, Version: in.Version, DubboTag: in.DubboTag}
		instances, known = append(instances, labeled), append(known, catalog.SelectorsOf(labeled)...)
	}
	for _, share := range split {
		matches := slices.DeleteFunc(slices.Clone(instances), func(in registry.Instance) bool { return !catalog.Selects(share.Selector, in) })
		switch {
		case len(matches) == 0:
			if err := findSlip(share.Selector, known); err != nil && !c.Bool("force") {
				return usageErrorf("no instance of %s has the selector %s; %w, and --force takes it as it is", name, share.Selector, err)
			}
			fmt.Fprintf(c.App.ErrWriter, "note: no instance has the selector %s now, so the others get its share\n", share.Selector)
		case !slices.ContainsFunc(matches, func(in registry.Instance) bool { return in.DubboTag == "" }):
			fmt.Fprintf(c.App.ErrWriter, "note: a dubbo.tag hides the instances of %s from the plain name, so the others get its share\n", share.Selector)
		}
	}
	return nil
}

// findSlip says what was probably meant by a selector that no instance has, or returns nil.
func findSlip(selector string, known []string) error {
	if strings.Contains(selector, ".") && (dottedVersion.MatchString(selector) || slices.Contains(known, strings.ReplaceAll(selector, ".", "-"))) {
		return errors.New("a dot joins two selectors, so write the dots of a version or a zone as dashes, as in v2-0-0")
	}
	for label := range strings.SplitSeq(selector, ".") {
		if nearest, near := spelling.Nearest(label, known); near && withoutDigits(nearest) != withoutDigits(label) { // v2 is no slip for v1
			return fmt.Errorf("the nearest is %s", nearest)
		}
	}
	return nil
}

func withoutDigits(label string) string {
	return strings.Join(strings.FieldsFunc(label, func(r rune) bool { return unicode.IsDigit(r) || r == '-' }), "")
}
