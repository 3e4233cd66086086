package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/feature/diff"
	"github.com/fission-krm/fission-krm/pkg/publish"
)

func (a *app) diffCommand() *cobra.Command {
	var f projectFlags
	var against string
	var download bool
	output := "text"
	cmd := &cobra.Command{
		Use:   "diff [PATH] --against DIR|oci://REPO:TAG",
		Short: "Show what will rebuild, roll or rescale, and why",
		Long: `Show what will rebuild, roll or rescale, and why.

--against is the release to compare with: a directory that render -o wrote, a
file of manifests, a Flux artifact, or another checkout of the project, which is
rendered with the same flags. The exit code is 1 if there is a difference.`,
		Example: `  fission-krm diff --against rendered
  fission-krm diff --overlay prod --against oci://registry.example.com/shop/manifests:prod --output markdown`,
		RunE: a.run(func(ctx context.Context, args []string) error {
			result, err := a.render(ctx, args, f)
			if err != nil {
				return err
			}
			before, err := diff.Load(ctx, against, f.Options)
			if err != nil {
				// As one error, so that each line is known to be about the old release.
				return fmt.Errorf("--against: %s", err.Error())
			}
			var fetch diff.Download
			if download {
				fetch = publish.Download
			}
			report := diff.Compare(ctx, before, diff.Side{Objects: result.Objects, Packages: result.Packages,
				FromEnvFiles: result.FromEnvFiles}, fetch)
			if err := ctx.Err(); err != nil {
				return err
			}
			return a.printReport(report, output)
		}),
	}
	f.register(cmd)
	cmd.Flags().StringVar(&against, "against", "", "the release to compare with")
	cmd.Flags().BoolVar(&download, "download", false, "fetch published archives, to compare their files too")
	addChoice(cmd, &output, "output", "the format", "text", "markdown", "json")
	_ = cmd.MarkFlagRequired("against") // it has just been defined
	return cmd
}

func (a *app) printReport(report diff.Report, output string) (err error) {
	switch output {
	case "json":
		err = printJSON(a, report)
	case "markdown":
		err = a.print([]byte(report.Markdown()))
	default:
		err = a.print([]byte(report.Text(isTerminal(a.stdout) && os.Getenv("NO_COLOR") == "" &&
			os.Getenv("TERM") != "dumb")))
	}
	if err == nil && len(report.Changes) > 0 {
		return errDiffers
	}
	return err
}
