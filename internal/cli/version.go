package cli

import (
	"context"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// The linker sets this in a release.
var releaseVersion string

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// pluginMetadata is what the Fission CLI asks a plugin for.
type pluginMetadata struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Usage   string `json:"usage"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: a.run(func(context.Context, []string) error {
			return a.print([]byte("fission-krm " + version() + "\n"))
		}),
	}
}
