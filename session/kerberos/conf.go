package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// maxIncludeDepth stops files that include each other.
const maxIncludeDepth = 8

// krb5Conf holds the relations of krb5.conf and of the files that it includes.
//
// gokrb5's own reader skips includes, and refuses values that distributions ship, such as
// dns_canonicalize_hostname = fallback. This one interprets only what is asked for.
type krb5Conf struct {
	// source names the files, for messages.
	source string
	// values has the values of each relation in the order of the files. The first counts.
	values map[relation][]string
}

// relation is where a value stands, as in {"realms", "ACME.INTERNAL", "kdc"}.
type relation struct{ section, group, name string }

// loadConf reads the files or directories in KRB5_CONFIG. One of them must exist.
func loadConf(paths string) (*krb5Conf, error) {
	c := &krb5Conf{source: cmp.Or(paths, "/etc/krb5.conf"), values: map[relation][]string{}}
	found := false
	for _, path := range filepath.SplitList(c.source) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := c.include(path, 0); err != nil {
			return nil, err
		}
		found = true
	}
	if !found {
		return nil, fmt.Errorf("%s does not exist; name the Kerberos configuration in KRB5_CONFIG", c.source)
	}
	return c, nil
}

// include reads a file, or the files of a directory.
func (c *krb5Conf) include(path string, depth int) error {
	if depth > maxIncludeDepth {
		return errors.New("the files include each other")
	}
	if entries, err := os.ReadDir(path); err == nil {
		for _, entry := range entries {
			if !entry.IsDir() && isIncluded(entry.Name()) {
				if err := c.include(filepath.Join(path, entry.Name()), depth); err != nil {
					return err
				}
			}
		}
		return nil
	}
	data, err := readFile(path)
	if err != nil {
		return err
	}
	text, _ := unicode.UTF8BOM.NewDecoder().Bytes(data) // it replaces what is not UTF-8, and cannot fail
	if err := c.parse(string(text), func(path string) error { return c.include(path, depth+1) }); err != nil {
		return fmt.Errorf("%s:%w", path, err)
	}
	return nil
}

// isIncluded is MIT's rule for the files of a directory. It leaves out backups such as a.rpmsave.
func isIncluded(name string) bool {
	plain := strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
	return plain || strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".")
}

// parse adds the relations of one file. An error starts with the number of its line.
func (c *krb5Conf) parse(text string, include func(path string) error) error {
	var (
		section string
		groups  []string // those that are open
	)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		name, value, isRelation := strings.Cut(line, "=")
		name, value = strings.TrimRight(name, "* \t"), strings.TrimSpace(value)
		switch words := strings.Fields(line); {
		case line == "" || line[0] == '#' || line[0] == ';' || line == "{":
		case len(words) > 1 && words[1][0] != '=' && (words[0] == "include" || words[0] == "includedir"):
			if err := include(strings.TrimSpace(line[len(words[0]):])); err != nil {
				return fmt.Errorf("%d: %w", i+1, err)
			}
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			groups = nil
		case section == "": // MIT ignores all before the first section
		case line[0] == '}' && len(groups) > 0:
			groups = groups[:len(groups)-1]
		case !isRelation:
			return fmt.Errorf("%d: this is not a section, an include or name = value", i+1)
		case value == "" || value[0] == '{': // the brace may be on the next line
			groups = append(groups, name)
		case len(groups) <= 1:
			key := relation{section, strings.Join(groups, ""), name}
			c.values[key] = append(c.values[key], plainValue(value))
		}
	}
	return nil
}

// plainValue takes off quotes, or a comment after the value.
func plainValue(value string) string {
	if quoted, ok := strings.CutPrefix(value, `"`); ok {
		value, _, _ = strings.Cut(quoted, `"`)
		return value
	}
	for _, comment := range []string{" #", "\t#", " ;", "\t;"} {
		value, _, _ = strings.Cut(value, comment)
	}
	return strings.TrimSpace(value)
}

func (c *krb5Conf) first(section, name string) string {
	return cmp.Or(c.values[relation{section, "", name}]...)
}

func (c *krb5Conf) kdcs(realm string) []string { return c.values[relation{"realms", realm, "kdc"}] }

func (c *krb5Conf) findsKDCsInDNS() bool {
	value := cmp.Or(c.first("libdefaults", "dns_lookup_kdc"), c.first("libdefaults", "dns_fallback"))
	return !slices.Contains([]string{"false", "no", "n", "off", "nil", "0"}, strings.ToLower(value))
}

// clockSkew is how far our clock and the KDC's may differ.
func (c *krb5Conf) clockSkew() time.Duration {
	value := c.first("libdefaults", "clockskew")
	if _, err := strconv.Atoi(value); err == nil {
		value += "s"
	}
	skew, _ := time.ParseDuration(value)
	return cmp.Or(skew, 5*time.Minute)
}

// realmOf is the realm that [domain_realm] gives a host, or empty.
func (c *krb5Conf) realmOf(host string) string {
	for host != "" {
		_, domain, _ := strings.Cut(host, ".")
		if realm := cmp.Or(c.first("domain_realm", host), c.first("domain_realm", "."+domain)); realm != "" {
			return realm
		}
		host = domain
	}
	return ""
}
