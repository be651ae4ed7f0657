package main

import (
	"cmp"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/config"
)

// settingFlags makes --config, and the flags of the given groups or of all.
func settingFlags(groups ...config.Group) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{Name: "config", Usage: "YAML `FILE` of settings, with the flags' names as keys", TakesFile: true}}
	for _, s := range config.Settings {
		if len(groups) > 0 && !slices.Contains(groups, s.Group) {
			continue
		}
		var category string
		if len(groups) == 0 {
			category = string(s.Group)
		}
		// The library shows the word in backquotes as the flag's argument.
		usage := "`" + s.Arg + "`: " + s.Usage
		switch s.Form {
		case config.Single:
			flags = append(flags, &cli.StringFlag{Name: s.Name, Usage: usage, DefaultText: s.Default, Category: category})
		case config.Switch:
			flags = append(flags, &cli.BoolFlag{Name: s.Name, Usage: s.Usage, DisableDefaultText: true, Category: category})
		case config.List, config.Lines:
			flags = append(flags, &cli.StringSliceFlag{Name: s.Name, Usage: usage, DefaultText: s.Default, Category: category, KeepSpace: true})
		}
	}
	return flags
}

// sources gathers where the settings of the given groups, or of all, come from.
// A command may use the name of another group's setting for a flag of its own.
func sources(c *cli.Context, groups ...config.Group) config.Sources {
	src := config.Sources{LookupEnv: os.LookupEnv, File: cmp.Or(c.String("config"), os.Getenv("ZKSIDECAR_CONFIG"))}
	for _, s := range config.Settings {
		if !c.IsSet(s.Name) || (len(groups) > 0 && !slices.Contains(groups, s.Group)) {
			continue
		}
		values := []string{c.String(s.Name)}
		if s.Form == config.List || s.Form == config.Lines {
			values = c.StringSlice(s.Name)
		}
		for _, value := range values {
			src.Flags = append(src.Flags, config.Flag{Name: s.Name, Value: value})
		}
	}
	return src
}

// loadSettings reads the given groups for a command other than run.
func loadSettings(c *cli.Context, groups ...config.Group) (*config.Config, error) {
	src := sources(c, groups...)
	if slices.Contains(groups, config.Admin) {
		src = src.FindingSidecar()
	}
	cfg, err := config.LoadGroups(src, groups...)
	if err != nil {
		return nil, exitWith(statusUsage, err)
	}
	return cfg, nil
}
