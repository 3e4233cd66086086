package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
)

// projectFlags are what every command that renders takes.
type projectFlags struct {
	render.Options
	// forDeployer means that the command prints or pushes manifests.
	forDeployer bool
}

func (f *projectFlags) register(cmd *cobra.Command) {
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().StringVar(&f.Overlay, "overlay", "", "the overlay to apply, in place of spec.overlay")
	cmd.Flags().VarP(nameFlag{&f.Namespace}, "namespace", "n", "move every object to this namespace")
	cmd.Flags().Var(nameFlag{&f.Preview}, "preview", "render a copy of this name that runs beside the overlay")
	cmd.Flags().Var(imagesFlag{&f.Images}, "image",
		"set the image of an Environment or of a container function; may be repeated")
	f.registerKustomizeFlags(cmd)
	completeOverlay(cmd, "overlay")
}

func (f *projectFlags) registerKustomizeFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.EnableHelm, "enable-helm", false, "let a kustomization run helm for its helmCharts")
	cmd.Flags().BoolVar(&f.EnableRemote, "enable-remote", false, "let a kustomization fetch remote bases and files")
}

func completeOverlay(cmd *cobra.Command, flag string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, args []string, _ string) (names []string,
		_ cobra.ShellCompDirective) {
		generators, _ := render.Generators(pathArg(args))
		for _, g := range generators {
			names = append(names, slices.Sorted(maps.Keys(g.Config.Spec.Overlays))...)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	})
}

// exclusive refuses a flag together with any of the others.
func exclusive(cmd *cobra.Command, flag string, others ...string) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		i := slices.IndexFunc(others, cmd.Flags().Changed)
		if i >= 0 && cmd.Flags().Changed(flag) {
			return usagef("--%s does not go with --%s; leave one out", flag, others[i])
		}
		if earlier != nil {
			return earlier(cmd, args)
		}
		return nil
	}
}

// refuseEmpty fails for an empty flag or path, as from a variable that is not set. It would stand for the default,
// which may be another overlay or another cluster.
func refuseEmpty(cmd *cobra.Command, args []string) (err error) {
	if slices.Contains(args, "") {
		return usagef("an argument is empty, as from a variable that is not set; give it a value, or leave it out")
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = usagef("--%s is empty, as from a variable that is not set; give it a value, or leave it out",
				flag.Name)
		}
	})
	return err
}

func pathArg(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

// render renders the project that args names, and prints its warnings.
func (a *app) render(ctx context.Context, args []string, f projectFlags) (*render.Result, error) {
	if file, ok := a.stdout.(*os.File); ok {
		info, err := file.Stat()
		if err == nil && info.Mode().IsRegular() {
			f.Output = info
		}
	}
	f.Unfolded = !f.forDeployer
	result, err := render.Path(ctx, pathArg(args), f.Options)
	if err == nil {
		a.report(result.Diagnostics)
	}
	return result, err
}

type nameFlag struct{ value *string }

func (f nameFlag) String() string { return *f.value }
func (nameFlag) Type() string     { return "name" }

func (f nameFlag) Set(s string) error {
	*f.value = s
	return fission.CheckName(s)
}

type imagesFlag struct{ images *map[string]string }

func (imagesFlag) String() string { return "" }
func (imagesFlag) Type() string   { return "NAME=REF" }

func (f imagesFlag) Set(s string) error {
	env, image, _ := strings.Cut(s, "=")
	if env == "" || image == "" || strings.ContainsAny(s, " \t\n") {
		return errors.New("expected NAME=REF, such as python=ghcr.io/fission/python-env:1.34")
	}
	if *f.images == nil {
		*f.images = map[string]string{}
	}
	(*f.images)[env] = image
	return nil
}

// choice is a flag with a fixed set of values.
type choice[T ~string] struct {
	value  *T
	values []string
}

func addChoice[T ~string](cmd *cobra.Command, value *T, name, usage string, values ...string) {
	cmd.Flags().Var(choice[T]{value, values}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.values, "|") }

func (c choice[T]) Set(s string) error {
	s = strings.ToLower(s)
	if !slices.Contains(c.values, s) {
		return fmt.Errorf("use %s", strings.Join(c.values, " or "))
	}
	*c.value = T(s)
	return nil
}
