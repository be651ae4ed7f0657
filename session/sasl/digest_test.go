package sasl

import (
	"errors"
	"strings"
	"testing"
)

const zooKeepersChallenge = `realm="zk-sasl-md5",nonce="OA6MG9tE",charset=utf-8,algorithm=md5-sess`

// The example is the IMAP one in section 4 of RFC 2831.
func TestSumsOfTheRFC(t *testing.T) {
	response, proof := Digest{"chris", "secret"}.sums(challenge{"elwood.innosoft.com", "OA6MG9tEQGm2hh"}, "OA6MHXh6VqTrRk", "imap/elwood.innosoft.com")
	if response != "d388dad90d4bbd760a152321f2143af7" || proof != "ea40f60335c427b5527b84dbabcdfffd" {
		t.Errorf("the response is %s and the proof %s", response, proof)
	}
}

func TestDigestNamesTheCauseOfAFailure(t *testing.T) {
	type reply struct {
		token string
		err   error
	}
	asks := reply{token: zooKeepersChallenge}
	for cause, replies := range map[string][]reply{
		"give --zk-sasl kerberos":   {{err: ErrRefused}},
		"has no SASL":               {{}},
		"challenge is not valid":    {{token: "hello"}},
		"password in --zk-auth":     {asks, {err: ErrRefused}},
		"the user or the password":  {asks, {}},
		"did not prove that it":     {asks, {token: "rspauth=ea40f60335c427b5527b84dbabcdfffd"}},
		"the connection was broken": {asks, {err: errors.New("the connection was broken")}},
	} {
		err := Digest{"blue", "s3cret"}.login(func(token []byte) ([]byte, error) {
			if strings.Contains(string(token), "s3cret") {
				t.Errorf("the password was sent: %s", token)
			}
			next := replies[0]
			replies = replies[1:]
			return []byte(next.token), next.err
		})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestParseChallenge(t *testing.T) {
	for text, want := range map[string]challenge{
		zooKeepersChallenge: {"zk-sasl-md5", "OA6MG9tE"},
		`Nonce = "a,\"b\\" ,, algorithm=md5-sess , qop="auth-int, auth"`: {"", `a,"b\`},
		`realm="a",realm="b",nonce=n==,algorithm="md5-sess"`:             {"a", "n=="},

		``:                                   {},
		`nonce="a`:                           {},
		`nonce="a\`:                          {},
		`nonce=a`:                            {},
		`nonce=a,nonce=b,algorithm=md5-sess`: {},
		`nonce=a,algorithm=md5-sess,stale`:   {},
		`nonce=a,algorithm=md5-sess,qop=auth-conf`:      {},
		zooKeepersChallenge + strings.Repeat(" ", 2048): {},
	} {
		if got, err := parseChallenge(text); got != want || (err != nil) != (want == challenge{}) {
			t.Errorf("%.80s: got %q and %v, want %q", text, got, err, want)
		}
	}
}

// Whatever is accepted can be quoted, as the response does, and read back unchanged.
func FuzzParseChallenge(f *testing.F) {
	f.Add(zooKeepersChallenge)
	f.Add(`nonce="a,\"b\\",qop="auth,auth-int",algorithm=md5-sess`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseChallenge(text)
		if err != nil {
			return
		}
		quoted := "realm=" + quote(c.realm) + ",nonce=" + quote(c.nonce) + ",algorithm=md5-sess"
		if again, err := parseChallenge(quoted); again != c && len(quoted) <= maxChallenge {
			t.Errorf("%q was read as %q, and then as %q: %v", text, c, again, err)
		}
	})
}
