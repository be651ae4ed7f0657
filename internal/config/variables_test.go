package config

import (
	"slices"
	"strings"
	"testing"
)

const oneService = "service: orders\nport: 80\n"

func TestVariablesInTheFile(t *testing.T) {
	env := []string{"RELEASE=1.10", "EMPTY=", `ODD=a},"port":1,{${RELEASE}`}
	for text, want := range map[string]string{
		"meta: {v: ${RELEASE}}":                    "1.10",
		`meta: {v: "${RELEASE}"} # ${UNSET}`:       "1.10",
		"meta:\n  v: v${RELEASE}-${RELEASE}":       "v1.10-1.10",
		"meta: [v=${RELEASE}${EMPTY}]":             "1.10",
		"meta: {v: ${ODD}}":                        `a},"port":1,{${RELEASE}`,
		"meta: {v: $${RELEASE}}":                   "${RELEASE}",
		`meta: {v: "$${", w: x}`:                   "${",
		"meta: {v: com.a.Outer$RELEASE$$Lambda$1}": "com.a.Outer$RELEASE$$Lambda$1",
	} {
		c := mustLoad(t, from(t, oneService+text, env...))
		if s := c.Services[0]; s.Meta[0].Value != want || s.Port != 80 {
			t.Errorf("%s gives %q and port %d, want %q", text, s.Meta[0].Value, s.Port, want)
		}
		if printed := effective(t, c); effective(t, mustLoad(t, from(t, printed))) != printed {
			t.Errorf("%s is printed as a file with another meaning:\n%s", text, printed)
		}
	}
}

func TestExecChecksKeepTheirVariables(t *testing.T) {
	const check = `exec:test ${UNSET:-a} = $${X}`
	c := mustLoad(t, from(t, oneService+"check: ["+check+", /${PAGE}]", "PAGE=up"))
	for _, c := range []*Config{c, mustLoad(t, from(t, oneService+"check:\n- "+check+"\n- /up"))} {
		if got := c.Services[0].given["check"].values; !slices.Equal(got, []string{check, "/up"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestWrongVariables(t *testing.T) {
	for text, want := range map[string]string{
		"meta:\n  a: b\n  v: ${RELEASE}": "f.yaml:5: meta: the variable RELEASE is not set",
		"tag:\n- a\n- ${RELEASE}":        "f.yaml:5: tag: the variable RELEASE is not set",
		"zk: [a, ${B}]":                  "f.yaml:3: zk: the variable B is not set",
		"zk: ${EMPTY}":                   "f.yaml:3: zk: ${EMPTY} is empty",
		"zone: ${ZONE:-a}":               "f.yaml:3: zone: write a variable as ${NAME}",
		"zone: ${ZONE":                   "f.yaml:3: zone: write a variable as ${NAME}",
		"meta: {${EMPTY}: a}":            "f.yaml:3: meta: a key cannot have a variable",
	} {
		if _, err := Load(from(t, oneService+text, "EMPTY=")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

// An operator's shell lacks the variables of the sidecar's unit.
func TestVariablesOfUnusedSettingsNeedNotBeSet(t *testing.T) {
	const file = oneService + "zk: ${ZK}\nmeta: {v: ${RELEASE}}"
	if _, err := LoadGroups(from(t, file, "zk=a:1"), ZooKeeper, Registry); err != nil {
		t.Error(err)
	}
}
