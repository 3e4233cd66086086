// Package cli is the command line: flags, progress and exit codes. The work is
// done elsewhere, and comes back as data for this package to print.
//
// Manifests go to stdout, and only once all of them are ready. Everything else
// goes to stderr, apart from what a command exists to print. The exit code is 0
// for success, 1 for a failure or a difference that was found, and 2 for wrong usage.
package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fission-krm/fission-krm/internal/render/krm"
	"github.com/fission-krm/fission-krm/internal/render/krm/caller"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	tuneCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)   // a second Ctrl-C ends the process at once
	signal.Ignore(syscall.SIGPIPE) // a closed pipe is then an error that we can word
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// tuneCollector puts off the first collection until the heap is about 48 MB,
// which most runs never reach, unless the user has settings of their own.
func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") == "" { // so that garbage cannot double what a render's limits allow
		debug.SetMemoryLimit(800 << 20)
	}
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(1200) // of the runtime's 4 MB minimum
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

// collectEarly keeps garbage to a fifth of the heap from now on, unless the user has a setting of their own.
func collectEarly() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(20)
	}
}

// Run runs one command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	defer a.printConclusion()
	var usage usageError
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDiffers):
		return 1
	case !a.started || errors.As(err, &usage):
		a.logf("error: %v\nRun `%s --help` for usage.", err, cmd.CommandPath())
		return 2
	case ctx.Err() != nil:
		a.logf("error: interrupted")
		return 1
	}
	var problems diag.List
	problems.AddError(diag.Position{}, err)
	a.report(problems)
	return 1
}

// usageError is a command line that cannot be right.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errDiffers ends a command that has already said what differs.
var errDiffers = errors.New("a difference was found")

type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// started means that the command line has been accepted.
	started bool
	// conclusion says what serves and what to do next. It comes last, after any error.
	conclusion []string
}

func (a *app) printConclusion() {
	for _, line := range a.conclusion {
		a.logf("%s", line)
	}
	a.conclusion = nil
}

// run adapts a command's work for cobra.
func (a *app) run(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, args); err != nil {
			return err
		}
		a.started = true
		return work(cmd.Context(), args)
	}
}

func (a *app) logf(format string, args ...any) {
	fmt.Fprintln(a.stderr, text.Visible(fmt.Sprintf(format, args...)))
}

func (a *app) report(list diag.List) {
	if len(list) > 0 {
		a.logf("%s", list.Error())
	}
}

// print writes a command's whole output.
func (a *app) print(data []byte) error {
	_, err := output{a.stdout}.Write(data)
	return err
}

// output is stdout, with errors that say what they mean for the reader.
type output struct{ io.Writer }

func (o output) Write(data []byte) (int, error) {
	n, err := o.Writer.Write(data)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return n, fmt.Errorf("writing stdout: %w; the output is incomplete, so do not apply it", err)
	}
	return n, nil
}

func isTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

const about = `fission-krm turns function source into Fission objects, for GitOps.

Without a command it is a KRM function, for kustomize and kpt: a ResourceList on
stdin, and one on stdout. Its config is a FissionPackageGenerator:

  apiVersion: fission-krm.dev/v1alpha1
  kind: FissionPackageGenerator
  metadata:
    name: shop
  spec:
    environments:
    - {name: python, image: ghcr.io/fission/python-env}
    functions:
    - name: hello
      environment: python
      deployment: {dir: src/hello}
      entrypoint: main.main
      triggers: [{http: {path: /hello}}]

It zips each directory reproducibly, puts content hashes into the names of
Packages and Functions so that Fission rebuilds what has changed, and applies
overlays for scale and variables. ` + "`fission-krm schema`" + ` describes every field.

kpt mounts nothing into a container, so run ` + "`fission-krm embed`" + ` first. With
` + "`kpt fn eval`" + `, the options overlay=, preview=, namespace= and name= follow "--".`

// Conventions holds what is true of every command, for the reference.
const Conventions = `PATH is a config file, or a directory with a kustomization, a fission.yaml or specs/, looked for in
that order. The default is the current directory. With several configs, one that lacks the overlay of --overlay runs
with none, unless it has a default overlay: that is an error. So is an empty flag or path, and a config or spec
directory that lies unused beside the one that is rendered, since a deployer would prune its functions.

Manifests go to stdout, only once all are ready, and diagnostics to stderr. The exit code is 0 for success, 1 for a
failure or a difference, and 2 for wrong usage. In a pipeline, use "set -o pipefail", so that a failed render is not
taken for an empty one. Without a command, fission-krm is a function for kustomize and kpt.`

// Commands returns them all, for the reference.
func Commands() *cobra.Command { return new(app).rootCommand() }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "fission-krm",
		Long:          about,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	var asPlugin bool
	root.Flags().BoolVar(&asPlugin, "plugin", false,
		"print the metadata that Fission's CLI reads from a plugin")
	_ = root.Flags().MarkHidden("plugin") // it has just been defined
	root.RunE = a.run(func(ctx context.Context, _ []string) error {
		if asPlugin {
			return printJSON(a, pluginMetadata{
				Name: "krm", Version: version(), Usage: "Render, publish and roll out functions for GitOps",
			})
		}
		if isTerminal(a.stdin) {
			return root.Help()
		}
		var out bytes.Buffer
		notes, err := parallel.Abandon(ctx, func() (diag.List, error) {
			return krm.Run(ctx, a.stdin, &out, caller.Kustomization(ctx))
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.report(notes)
		return cmp.Or(a.print(out.Bytes()), err)
	})
	root.AddCommand(
		a.renderCommand(), a.lsCommand(), a.embedCommand(), a.argoCommand(), a.versionCommand(),
		a.publishCommand(), a.pushCommand(), a.fluxCommand(), a.applyCommand(), a.gcCommand(),
		a.diffCommand(), a.promoteCommand(), a.initCommand(), a.schemaCommand(), a.checkCommand(),
		a.storeCommand(), a.statusCommand(), a.deleteCommand(), a.retryCommand(), a.logsCommand(), a.invokeCommand(),
		a.historyCommand(), a.rollbackCommand(), a.approveCommand(),
	)
	return root
}
