package registry

import "testing"

func TestHideSecrets(t *testing.T) {
	const hidden = "[the rest is hidden]"
	for text, want := range map[string]string{
		"503 Service Unavailable: no database":                "",
		"dial tcp 10.0.0.1:8080: connect: connection refused": "",
		"exit status 1 wrong password":                        "",
		"cannot reach postgres://app:hunter2@db/orders":       "cannot reach " + hidden,
		"cannot reach postgres://app:hunt":                    "cannot reach " + hidden, // the output was cut before the @
		"cannot reach http://db:5432/ or http://[fd00::a]:80": "",
		"host=db password=hunter2 user=app":                   "host=db " + hidden,
		`500: {"db": "down", "apiKey": "hunter2"}`:            `500: {"db": "down", "apiKey": ` + hidden,
		`500: {"db":"down","token":"hunter2"}`:                "500: " + hidden,
		"the password is hunter2":                             "the password " + hidden,
		"sent Bearer hunter2":                                 "sent Bearer " + hidden,
		"ran psql --password hunter2":                         "ran psql " + hidden,
		`refused "eyJhbGciOi.hunter2"`:                        "refused " + hidden,
		"refused (aB3dE5gH7jK9mN1pQ3sT5v) at last":            "refused " + hidden,
		"GET /x?access_token=hunter2 failed":                  "GET " + hidden,
		"<password>hunter2</password>":                        hidden,
	} {
		if want == "" {
			want = text
		}
		if got := HideSecrets(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}
