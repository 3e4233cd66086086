package cli

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/render/git"
)

// This file has the commands that need only a namespace.

const operatingHelp = `

With -n it needs no checkout, and works under every deployer. It waits for the outcome,
and is safe to stop and run again.`

// operatingFlags are those of a command that changes something.
type operatingFlags struct {
	functionFlags
	apply.Options
}

func (f *operatingFlags) register(a *app, cmd *cobra.Command) {
	f.functionFlags.register(a, cmd, 1)
	addCare(cmd, &f.Engine.Care, rollout.Unchecked, "no-check",
		"for a function of apply, move traffic without a check, and do not judge it")
	cmd.Flags().DurationVar(&f.Timeout, "timeout", apply.DefaultTimeout, "how long to wait while nothing happens")
}

type operation func(_ operate.Operator, _ context.Context, name string) ([]*operate.Function, error)

// operate runs one on the function of args, if they name one.
func (a *app) operate(ctx context.Context, f operatingFlags, args []string, do operation) error {
	if f.Timeout <= 0 {
		return usagef("--timeout must be above zero")
	}
	client, id, err := a.locate(ctx, f.functionFlags, args)
	if err != nil {
		return err
	}
	board := a.newBoard(false)
	f.Routers, f.Report, f.Progress = routers(), board.report, board.show
	functions, err := do(operate.Operator{Client: client, Namespace: id.Namespace, Options: f.Options}, ctx, id.Name)
	a.conclusion = operate.Conclusion(functions, targetFlags(f.target))
	return err
}

func (a *app) rollbackCommand() *cobra.Command {
	var f operatingFlags
	var to int
	var commit string
	cmd := &cobra.Command{
		Use:   "rollback [NAME]",
		Short: "Go back to an earlier release, and stay there",
		Long: `Go back to an earlier release, and stay there.

It brings back the code, variables, image, Secrets and routes of the last good release
before this one, with the rest of its group. While a release is on its way or has
failed, it only calls that off. Nothing judges a rollback, and no deployer undoes it:
it holds until any change to the function is deployed, or until retry.` + operatingHelp,
		Example: `  fission-krm rollback orders -n shop
  fission-krm rollback orders --to 7 -n shop
  fission-krm rollback --commit 4e1f0a9 -n shop`,
	}
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		switch {
		case (commit == "") == (len(args) == 0):
			return usagef("name a function, or else a commit with --commit; `fission-krm history` lists both")
		case cmd.Flags().Changed("to") && to < 1:
			return usagef("--to takes the number of a revision, as `fission-krm history` lists them")
		case commit == "":
			return a.operate(ctx, f, args,
				func(o operate.Operator, ctx context.Context, name string) ([]*operate.Function, error) {
					return o.Rollback(ctx, name, to)
				})
		}
		hash, err := hashOf(ctx, f.path, commit)
		if err != nil {
			return err
		}
		return a.operate(ctx, f, nil,
			func(o operate.Operator, ctx context.Context, _ string) ([]*operate.Function, error) {
				return o.RollbackCommit(ctx, hash)
			})
	})
	f.register(a, cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().IntVar(&to, "to", 0, "the number of the revision to go back to")
	cmd.Flags().StringVar(&commit, "commit", "", "take back every release that this commit has brought")
	exclusive(cmd, "commit", "to")
	_ = cmd.RegisterFlagCompletionFunc("to", a.complete(&f.functionFlags, waysBack))
	_ = cmd.RegisterFlagCompletionFunc("commit", a.complete(&f.functionFlags,
		func(n *operate.Namespace, _ []string) []string { return n.Commits() }))
	return cmd
}

func waysBack(n *operate.Namespace, args []string) []string {
	found, err := n.Find(strings.Join(args, ""))
	if err != nil {
		return nil
	}
	return found.WaysBack()
}

// hashOf returns the start of a commit's hash. Any other name of a commit needs a checkout.
func hashOf(ctx context.Context, project, ref string) (string, error) {
	hash := strings.TrimSuffix(strings.ToLower(ref), "-dirty")
	if regexp.MustCompile(`^[0-9a-f]{4,64}$`).MatchString(hash) {
		return hash, nil
	}
	if hash = git.Around(project).Resolve(ctx, ref); hash != "" {
		return hash, nil
	}
	return "", errors.New("no checkout here has the commit " + strconv.Quote(ref) + "; give four or more digits of " +
		"its hash, as `fission-krm history` lists them")
}

func (a *app) approveCommand() *cobra.Command {
	var f operatingFlags
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Let a release go on now",
		Long: `Let a release go on now, with the rest of its group.

One that is Waiting gets traffic, a canary takes its next step, and an observation ends.
One that was turned back gets the traffic after all, and is not judged again.` + operatingHelp,
		Example: "  fission-krm approve orders -n shop",
		RunE: a.run(func(ctx context.Context, args []string) error {
			return a.operate(ctx, f, args, operate.Operator.Approve)
		}),
	}
	f.register(a, cmd)
	return cmd
}

func (a *app) retryCommand() *cobra.Command {
	var f operatingFlags
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Try a failed release again, end a rollback, or get new pods",
		Long: `Try a failed release again, end a rollback, or get new pods.

A function that is Ready gets new pods, which are checked and judged as any release is.
That brings in a Secret that has been edited. Its group does the same.` + operatingHelp,
		Example: "  fission-krm retry orders -n shop\n  fission-krm retry orders --overlay prod",
		RunE: a.run(func(ctx context.Context, args []string) error {
			return a.operate(ctx, f, args, operate.Operator.Retry)
		}),
	}
	f.register(a, cmd)
	return cmd
}

func (a *app) historyCommand() *cobra.Command {
	var f functionFlags
	output := "text"
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "List a function's last releases, or a namespace's",
		Long: `List a function's last releases, or a namespace's.

Each has its number, time, commit and build, what it has changed, and its verdict. A
change names a variable, never its value; a verdict may quote the last error of the
function's own log. With -n it needs no checkout, and only list on ConfigMaps.

JSON is a list of: function, revision, time, commit, build, image, changes, state,
weight, verdict, cause, and kept, which means that rollback --to can bring it back.`,
		Example: "  fission-krm history orders -n shop\n  fission-krm history -n shop --output json",
		RunE: a.run(func(ctx context.Context, args []string) error {
			client, id, err := a.locate(ctx, f, args)
			if err != nil {
				return err
			}
			n, err := operate.Read(ctx, client, id.Namespace)
			if err != nil {
				return err
			}
			functions, entries, err := n.History(id.Name)
			switch {
			case err != nil:
				return err
			case output == "json":
				return printJSON(a, entries)
			}
			conclusion := operate.Conclusion(functions, targetFlags(f.target))
			a.conclusion = []string{strings.Replace(conclusion[len(conclusion)-1], ", as above", "", 1)}
			return a.print([]byte(operate.Table(entries, id.Name == "")))
		}),
	}
	f.register(a, cmd, 1)
	cmd.Args = cobra.MaximumNArgs(1)
	addChoice(cmd, &output, "output", "the format", "text", "json")
	return cmd
}

// failedLog prints the lines that are kept from the last release that has gone badly.
func (a *app) failedLog(ctx context.Context, f functionFlags, args []string) error {
	client, id, err := a.locate(ctx, f, args)
	if err != nil {
		return err
	}
	n, err := operate.Read(ctx, client, id.Namespace)
	if err != nil {
		return err
	}
	found, err := n.Find(id.Name)
	if err != nil {
		return err
	}
	entry, log, err := found.FailedLog()
	a.conclusion = operate.Conclusion([]*operate.Function{found}, targetFlags(f.target))
	if err != nil {
		return err
	}
	a.logf("--- %s", entry)
	if log == "" {
		a.logf("no line of its log could be kept")
	}
	show := a.logPrinter()
	for line := range strings.Lines(log) {
		show("", strings.TrimRight(line, "\r\n"))
	}
	return nil
}
