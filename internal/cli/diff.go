package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/project/diff"
)

type diffFlags struct {
	projectFlags
	target             kubeapi.Target
	against, output    string
	download, exitZero bool
}

func (a *app) diffCommand() *cobra.Command {
	f := diffFlags{output: "text"}
	cmd := &cobra.Command{
		Use:   "diff [PATH] --against git:REF|overlay:NAME|cluster|DIR|oci://REPO:TAG",
		Short: "Show what will rebuild, roll or rescale, and why",
		Long: `Show what will rebuild, roll or rescale, and why.

--against is the release to compare with:

  git:REF          this project at a Git commit, branch or tag
  overlay:NAME     this project with another overlay
  cluster          what the cluster runs of this project
  DIR or FILE      what render wrote, or another checkout
  oci://REPO:TAG   a Flux artifact

The effect on a function is add, remove, rebuild (new code is built), roll (new pods),
rescale or update. No commit has the files that Git ignores, so with git:REF today's
stand in, and a Package that has some and no other change is unknown.

Files are shown up to 512 KiB each, and 256 MiB an archive. What may be secret is not:
a Secret's data, a file that the secret guard knows, a removed file that is not code, a
header of a check, a password in a URL, and a variable from an envFile or a Secret.

The exit code is 1 if there is a difference, unless --exit-zero is given. JSON has
changes[]: kind, namespace, name, effect, reasons[], fields[] (path, old, new) and
files[] (path, effect, note, patch).`,
		Example: `  fission-krm diff --against git:origin/main --output markdown --exit-zero
  fission-krm diff --overlay staging --against overlay:prod
  fission-krm diff --overlay prod --against cluster`,
		RunE: a.run(func(ctx context.Context, args []string) error { return a.runDiff(ctx, args, f) }),
	}
	f.register(cmd)
	addTarget(cmd, &f.target)
	cmd.Flags().StringVar(&f.against, "against", "", "the release to compare with")
	cmd.Flags().BoolVar(&f.download, "download", false, "fetch published archives, to compare their files too")
	cmd.Flags().BoolVar(&f.exitZero, "exit-zero", false, "exit with 0 on a difference, so that 1 means an error")
	addChoice(cmd, &f.output, "output", "the format", "text", "markdown", "json")
	_ = cmd.MarkFlagRequired("against") // it has just been defined
	return cmd
}

func (a *app) runDiff(ctx context.Context, args []string, f diffFlags) (err error) {
	f.Unfolded = true
	kind, name, hasName := strings.Cut(f.against, ":")
	if _, err := os.Stat(f.against); err == nil {
		kind = ""
		if f.against == "cluster" {
			a.logf("info: comparing with ./cluster; for the cluster itself, pass --against cluster:")
		}
	}
	var before, now diff.Side
	switch {
	case (kind == "git" || kind == "overlay") && name == "" || kind == "cluster" && hasName && name != "":
		return usagef("--against takes git:REF, overlay:NAME or cluster; choose a cluster with --context")
	case kind == "cluster":
		before, now, err = a.besideCluster(ctx, args, f)
	default:
		var scratch string
		if kind == "git" {
			if scratch, err = os.MkdirTemp("", "fission-krm-"); err != nil {
				return err
			}
			defer os.RemoveAll(scratch)
		}
		before, now, err = a.besideRelease(ctx, args, f, kind, scratch)
	}
	if err != nil {
		return err
	}
	var fetch diff.Download
	if f.download {
		fetch = publish.Download
	}
	report := diff.Compare(ctx, before, now, fetch)
	if err := ctx.Err(); err != nil {
		return err
	}
	err = a.printReport(report, f.output)
	if err == nil && len(report.Changes) > 0 && !f.exitZero {
		return errDiffers
	}
	return err
}

func (a *app) besideCluster(ctx context.Context, args []string, f diffFlags) (before, now diff.Side, _ error) {
	cluster, result, err := a.openCluster(ctx, f.target, args, f.projectFlags)
	if err != nil {
		return before, now, err
	}
	if before.Objects, err = cluster.Deployed(ctx); err != nil {
		return before, now, err
	}
	dropped := cluster.DroppedTraffic(ctx, before.Objects)
	before = diff.AsDeclared(before)
	before.Remarks = dropped
	return before, diff.AsDeclared(diff.Rendered(result)), nil
}

func (a *app) besideRelease(
	ctx context.Context, args []string, f diffFlags, kind, scratch string,
) (before, now diff.Side, _ error) {
	f.RecordReads = kind == "git"
	result, err := a.render(ctx, args, f.projectFlags)
	if err != nil {
		return before, now, err
	}
	now = diff.Rendered(result)
	switch name := strings.TrimPrefix(f.against, kind+":"); kind {
	case "git":
		before, err = diff.AtRevision(ctx, pathArg(args), name, scratch, result, f.Options)
	case "overlay":
		before, err = diff.OfOverlay(ctx, pathArg(args), name, now, f.Options)
	default:
		before, err = diff.Load(ctx, f.against, f.Options)
	}
	if err != nil { // as one error, so that each line is known to be about the old release
		return before, now, fmt.Errorf("--against: %s", strings.TrimPrefix(err.Error(), "error: "))
	}
	return before, now, nil
}

func (a *app) printReport(report diff.Report, output string) error {
	switch output {
	case "json":
		return printJSON(a, report)
	case "markdown":
		return a.print([]byte(report.Markdown()))
	}
	hasColour := isTerminal(a.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return a.print([]byte(report.Text(hasColour)))
}
