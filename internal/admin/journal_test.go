package admin

import (
	"bytes"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestJournalIgnoresTheLogLevel(t *testing.T) {
	var journal Journal
	var printed bytes.Buffer
	log := journal.Tee(slog.New(slog.NewTextHandler(&printed, &slog.HandlerOptions{Level: slog.LevelWarn}))).With("service", "orders")
	log.Debug("noise")
	log.Info("registered")
	log.WithGroup("check").Warn("fails", "cause", errors.New("503"))

	want := []Event{
		{Level: "warn", Message: "fails", Details: []Detail{{"service", "orders"}, {"check.cause", "503"}}},
		{Level: "info", Message: "registered", Details: []Detail{{"service", "orders"}}},
	}
	if diff := cmp.Diff(want, journal.Recent(), cmpopts.IgnoreFields(Event{}, "Time")); diff != "" {
		t.Error(diff)
	}
	if strings.Count(printed.String(), "\n") != 1 {
		t.Errorf("the log has:\n%s", &printed)
	}
}

func TestJournalIsBounded(t *testing.T) {
	var journal Journal
	log := journal.Tee(slog.New(slog.DiscardHandler))
	for i := range 1000 {
		log.Info(strconv.Itoa(i), "output", strings.Repeat("界", 1000))
	}
	events := journal.Recent()
	if len(events) != journalLength || events[0].Message != "999" || events[journalLength-1].Message != "900" {
		t.Errorf("%d events, from %s", len(events), events[0].Message)
	}
	if value := events[0].Details[0].Value; len(value) > maxDetail+len("…") || !utf8.ValidString(value) {
		t.Errorf("the value is %q", value)
	}
}
