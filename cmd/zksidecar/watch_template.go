package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"text/template"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

const (
	// A burst of changes is rendered once, when none has come for debounceQuiet. The limit
	// is well within the default --drain-delay, so a leaving instance is still serving.
	debounceQuiet = 250 * time.Millisecond
	debounceLimit = time.Second
	// templateHold is the default of a sidecar's --hold. Without it the file would be
	// emptied after an outage, until the instances have registered again.
	templateHold = time.Minute
)

// templateWatch keeps a template's result in step with a service.
type templateWatch struct {
	watchOutput
	name     string
	template *template.Template
	stdout   io.Writer

	rendered bool   // the template has been filled in at least once
	result   []byte // the latest result
	warning  string // the latest that was given about the list
}

func watchTemplate(c *cli.Context) error {
	args, _ := splitArgs(c)
	switch {
	case len(args) != 1:
		return wrongArguments(c)
	case c.Bool("json"):
		return usageErrorf("give --json or --template, not both")
	}
	w := &templateWatch{
		watchOutput: watchOutput{file: c.String("file"), newFileMode: 0o644, command: newChangeCommand(c)},
		name:        catalog.PlainName(args[0], usualDomains), stdout: c.App.Writer,
	}
	var err error
	w.template, err = parseTemplate(c.String("template"))
	if err != nil {
		return usageErrorf("--template: %w", err)
	}
	if sameFile(c.String("template"), w.file) {
		return usageErrorf("--file %s is the template itself: give another file for the result", w.file)
	}
	if err := w.check(); err != nil {
		return err
	}
	if c.Bool("once") {
		return withRegistry(c, needAll, 0, w.once)
	}
	w.command.retry = true
	return withRegistry(c, needAnyForNow, templateHold, func(ctx context.Context, view registryView) error {
		return w.command.runBeside(ctx, func() error { return w.follow(ctx, view) })
	})
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (w *templateWatch) once(ctx context.Context, view registryView) error {
	data, err := w.read(ctx, view)
	if err != nil {
		return err
	}
	if err := w.render(data); err != nil {
		return err
	}
	return w.command.run(ctx, change{value: w.result})
}

// follow stops only for a failure at the first result, which is most likely a mistake
// in the template. Any later one leaves the old file, and is tried again.
func (w *templateWatch) follow(ctx context.Context, view registryView) error {
	var failures retryReporter
	for {
		changed := view.catalog.Changed()
		data, err := w.read(ctx, view)
		if err == nil {
			err = w.render(data)
			if err != nil && !w.rendered {
				return err
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		select {
		case <-changed:
			debounce(view.catalog.Catalog)
		case <-failures.report(err):
		case <-ctx.Done():
		}
	}
}

func debounce(services *catalog.Catalog) {
	for limit := time.After(debounceLimit); ; {
		select {
		case <-services.Changed():
		case <-time.After(debounceQuiet):
			return
		case <-limit:
			return
		}
	}
}

// read fails where the list is not known. A misspelt name must not empty the file.
func (w *templateWatch) read(ctx context.Context, view registryView) (templateData, error) {
	chosen, err := view.resolve(ctx, w.name)
	switch {
	case errors.Is(err, catalog.ErrNoMatch), errors.Is(err, catalog.ErrUnknown) && w.rendered:
		w.warn(err.Error() + ", so the list is empty")
		return templateData{}, nil
	case err != nil:
		return templateData{}, fmt.Errorf("%s: %w", w.name, err)
	case chosen.Snapshot.Problem != "" && !w.rendered:
		return templateData{}, errors.New("the list is incomplete: " + chosen.Snapshot.Problem)
	}
	w.warn(cmp.Or(chosen.Snapshot.Problem, chosen.Snapshot.PolicyProblem))
	return newTemplateData(chosen), nil
}

// warn says once why a list that is used may not be the expected one.
func (w *templateWatch) warn(warning string) {
	if warning != w.warning && warning != "" {
		notice("%s: %s", w.name, warning)
	}
	w.warning = warning
}

// render passes on the result if it has changed. The command also gets a first result that
// is already in the file, since an earlier run may have written it and then failed.
func (w *templateWatch) render(data templateData) error {
	result, err := fillTemplate(w.template, data)
	if err != nil {
		return err
	}
	changed := !w.holds(result)
	if changed {
		err = w.write(result)
		if w.file == "" && len(w.command.args) == 0 {
			_, err = w.stdout.Write(result)
		}
		if err != nil {
			return err
		}
	}
	if changed || !w.rendered {
		w.command.submit(change{value: result})
	}
	w.rendered, w.result = true, result
	return nil
}

// holds reports whether result is already in place, also from an earlier run.
func (w *templateWatch) holds(result []byte) bool {
	if w.file == "" {
		return w.rendered && bytes.Equal(w.result, result)
	}
	saved, err := os.ReadFile(w.file)
	return err == nil && bytes.Equal(saved, result)
}
