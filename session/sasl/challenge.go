package sasl

import (
	"errors"
	"slices"
	"strings"
)

// maxChallenge is the limit in RFC 2831.
const maxChallenge = 2048

const space = " \t\r\n"

// challenge is what we use of a server's first DIGEST-MD5 token.
type challenge struct{ realm, nonce string }

// IsDigestChallenge reports whether a server that sent this token uses DIGEST-MD5.
func IsDigestChallenge(token []byte) bool {
	_, err := parseChallenge(string(token))
	return err == nil
}

// parseChallenge reads a list such as realm="zk",nonce="abc",algorithm=md5-sess.
// Its errors quote nothing of the server's text.
func parseChallenge(text string) (challenge, error) {
	if len(text) > maxChallenge {
		return challenge{}, errors.New("it is over 2048 bytes")
	}
	values := map[string][]string{}
	for {
		text = strings.TrimLeft(text, space+",")
		if text == "" {
			break
		}
		name, rest, ok := strings.Cut(text, "=")
		if !ok {
			return challenge{}, errors.New("a name has no value")
		}
		var value string
		value, text, ok = cutValue(strings.TrimLeft(rest, space))
		if !ok {
			return challenge{}, errors.New("a quoted value does not end")
		}
		name = strings.ToLower(strings.TrimRight(name, space))
		values[name] = append(values[name], value)
	}
	protections := strings.FieldsFunc(strings.Join(values["qop"], ","), func(r rune) bool { return strings.ContainsRune(space+",", r) })
	switch {
	case len(values["nonce"]) != 1 || values["nonce"][0] == "":
		return challenge{}, errors.New("it must have one nonce")
	case !slices.Equal(values["algorithm"], []string{"md5-sess"}):
		return challenge{}, errors.New("its algorithm is not md5-sess")
	case len(protections) > 0 && !slices.Contains(protections, "auth"):
		return challenge{}, errors.New("it does not offer qop=auth")
	}
	c := challenge{nonce: values["nonce"][0]}
	if realms := values["realm"]; len(realms) > 0 {
		c.realm = realms[0]
	}
	return c, nil
}

// cutValue takes a quoted or a bare value from the start of text.
func cutValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		value, rest, _ = strings.Cut(text, ",")
		return strings.TrimRight(value, space), rest, true
	}
	var unquoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return string(unquoted), text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return "", "", false
}

func quote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}
