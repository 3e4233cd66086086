package cli

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

type renderFlags struct {
	projectFlags
	stage                             fission.Stage
	outputDir                         string
	check                             bool
	requirePublished, assumePublished bool
	// wholeDirectory means that the output stands for every manifest in the directory.
	wholeDirectory bool
	// target leads to the store, unless this Pod has one of its own. Only that one is filled by fillStore.
	target    kubeapi.Target
	ownStore  storeurl.Service
	fillStore bool
}

func (a *app) renderCommand() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render [PATH]",
		Short: "Print a project's manifests",
		Long: `Print a project's manifests.

PATH is a config file, or a directory with a kustomization, a fission.yaml or
specs/. A kustomization is built in process: it needs no kustomize, flags or
Docker, and no plugin but this one runs.

-o writes a kustomization: rollout/ if it has FissionRollouts, or else build/ and serve/.
It replaces only files that it wrote, for the same config, namespace and suffix.
After a kill, each directory is one whole release, or fails to build.

-o and push refuse a Secret that is not encrypted, and the values of an envFile that
Git ignores, unless that or the config has the annotation
fission-krm.dev/allow-plain: "true".`,
		Example: `  fission-krm render
  fission-krm render fission.yaml --overlay prod
  fission-krm render overlays/prod --deployer flux -o deploy/prod --check`,
		RunE: a.run(func(ctx context.Context, args []string) error { return a.runRender(ctx, args, f) }),
	}
	f.register(cmd)
	addChoice(cmd, &f.stage, "stage", "print only this stage of plain objects", string(fission.Build),
		string(fission.Serve))
	addChoice(cmd, &f.Deployer, "deployer", "print FissionRollouts, and what else this deployer needs",
		f.Deployer.Values()...)
	addRequirePublished(cmd, &f.requirePublished)
	cmd.Flags().StringVarP(&f.outputDir, "output-dir", "o", "",
		"write files into this directory, in place of printing")
	cmd.Flags().BoolVar(&f.check, "check", false, "with -o, write nothing, and fail if the directory is stale")
	exclusive(cmd, "stage", "output-dir")
	return cmd
}

func (a *app) runRender(ctx context.Context, args []string, f renderFlags) error {
	if f.check && f.outputDir == "" {
		return usagef("--check needs -o DIR, the directory to check")
	}
	if f.outputDir == "-" {
		return usagef("-o takes a directory; leave it out to print")
	}
	f.forDeployer, f.IsForCluster = true, f.outputDir != ""
	result, err := a.render(ctx, args, f.projectFlags)
	if err == nil && f.wholeDirectory {
		err = result.CheckBystanders(pathArg(args))
	}
	if err == nil {
		err = f.ensureArchives(ctx, result)
	}
	if err != nil {
		return err
	}
	if f.outputDir != "" {
		return a.writeOutput(result, f)
	}
	objects := result.Objects
	if f.stage != "" {
		if result.IsFolded() {
			return errors.New("this output has FissionRollouts, which need no stages; leave --stage out, and " +
				"apply it all at once")
		}
		objects = result.Stage(f.stage)
	}
	return result.WriteYAML(output{a.stdout}, objects)
}

func (f renderFlags) ensureArchives(ctx context.Context, result *render.Result) (err error) {
	opts := publish.Options{ReachStore: throughCluster(ctx, f.target, result.Context)}
	if f.ownStore != "" {
		opts.ReachStore = fromPod(f.ownStore)
	}
	if f.fillStore {
		_, err = publish.Archives(ctx, forStore(result.Packages), opts)
	}
	if err == nil && f.requirePublished {
		err = requirePublished(ctx, result.Objects, result.Packages, opts)
	}
	return err
}

func (a *app) writeOutput(result *render.Result, f renderFlags) error {
	files, err := result.Files()
	if err != nil {
		return err
	}
	if err := result.PlainSecrets().Err(); err != nil {
		return err
	}
	act := render.WriteDir
	if f.check {
		act = render.Compare
	}
	changes, err := act(f.outputDir, files)
	for _, c := range changes {
		if path := filepath.Join(f.outputDir, c.Path); f.check {
			a.logf("stale: %s (to %s)", path, c.Action)
		} else {
			a.logf("%-6s %s", c.Action, path)
		}
	}
	if f.check && len(changes) > 0 {
		a.logf("run the same command without --check, and commit the result")
		return errDiffers
	}
	return err
}
