package cli

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/project/listing"
)

func (a *app) lsCommand() *cobra.Command {
	var f projectFlags
	output := "text"
	cmd := &cobra.Command{
		Use:   "ls [PATH]",
		Short: "List the files in each archive, and what was left out",
		Long: `List the files in each archive, and what was left out.

JSON has packages[]: name, namespace, role, contentHash, delivery, reference, size, raw,
files[] (path, mode, size, sha256) and omitted[] (path, reason).`,
		Example: "  fission-krm ls\n  fission-krm ls --overlay prod --output json",
		RunE: a.run(func(ctx context.Context, args []string) error {
			f.Explain = true
			result, err := a.render(ctx, args, f)
			if err != nil {
				return err
			}
			if output == "json" {
				return printJSON(a, listing.New(result))
			}
			return a.print(listing.New(result).Text())
		}),
	}
	f.register(cmd)
	addChoice(cmd, &output, "output", "the format", "text", "json")
	return cmd
}

func printJSON[Document any](a *app, doc Document) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	return a.print(out.Bytes())
}
