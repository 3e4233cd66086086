package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

func addRequirePublished(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "require-published", false,
		"fail if an archive that the manifests refer to cannot be fetched")
}

// addPublishedFlags is for the commands that release, and so look for every archive.
func (f *renderFlags) addPublishedFlags(cmd *cobra.Command) {
	addRequirePublished(cmd, &f.requirePublished)
	cmd.Flags().BoolVar(&f.assumePublished, "assume-published", false,
		"go on if this machine cannot tell whether an archive is there, as for a URL that only the cluster can reach")
	exclusive(cmd, "assume-published", "require-published")
}

func addStallTimeout(cmd *cobra.Command, opts *publish.Options) {
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", publish.DefaultTimeout,
		"give up on a connection that makes no progress for this long")
}

func (a *app) publishCommand() *cobra.Command {
	var f projectFlags
	var opts publish.Options
	var target kubeapi.Target
	cmd := &cobra.Command{
		Use:   "publish [PATH]",
		Short: "Upload the archives that are not there yet",
		Long: `Upload the archives that are not there yet.

s3:// takes the standard AWS credentials, and AWS_ENDPOINT_URL for another server.
https:// takes FISSION_KRM_UPLOAD_TOKEN, and FISSION_KRM_UPLOAD_USER for basic
authentication. A registry takes Docker's credentials and their helpers.
The store is reached through the kube context.`,
		Example: "  fission-krm publish --overlay prod\n  fission-krm publish --to dist",
		RunE: a.run(func(ctx context.Context, args []string) error {
			result, err := a.render(ctx, args, f)
			if err != nil {
				return err
			}
			opts.ReachStore = throughCluster(ctx, target, result.Context)
			published, err := a.publish(ctx, result.Packages, opts)
			if published == 0 && err == nil {
				a.logf("nothing to publish: every archive is inline, locked or made elsewhere")
			}
			return err
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	cmd.Flags().StringVar(&opts.To, "to", "",
		"put URL archives in this directory, or at this s3:// or https:// URL, in place of delivery.url.upload")
	addStallTimeout(cmd, &opts)
	return cmd
}

// publish uploads archives, prints a summary, and returns how many are in place.
func (a *app) publish(ctx context.Context, packages []model.Package, opts publish.Options) (int, error) {
	return a.upload(opts, func(opts publish.Options) ([]publish.Outcome, error) {
		return publish.Archives(ctx, packages, opts)
	})
}

func (a *app) upload(opts publish.Options, send func(publish.Options) ([]publish.Outcome, error)) (int, error) {
	status := a.newStatusLine()
	if status.terminal {
		opts.Progress = func(done, total int64) {
			status.show("publishing: %s of %s", text.Size(done), text.Size(total))
		}
	}
	outcomes, err := send(opts)
	status.clear()
	a.logOutcomes(outcomes)
	return len(outcomes), err
}

func (a *app) logOutcomes(outcomes []publish.Outcome) {
	uploaded := 0
	for _, o := range outcomes {
		verb := "skipped "
		if o.Uploaded {
			verb, uploaded = "uploaded", uploaded+1
		}
		a.logf("%s %s (%s)", verb, o.Destination, text.Size(o.Size))
	}
	if len(outcomes) > 0 {
		a.logf("%d uploaded, %d skipped as already there", uploaded, len(outcomes)-uploaded)
	}
}

// publishFirst is the first step of a release.
func (a *app) publishFirst(ctx context.Context, result *render.Result, opts publish.Options, f renderFlags) error {
	if _, err := a.publish(ctx, result.Packages, opts); err != nil {
		return err
	}
	if f.requirePublished {
		return requirePublished(ctx, result.Objects, result.Packages, opts)
	}
	unsureFix := "pass --assume-published"
	if f.assumePublished {
		unsureFix = ""
	}
	err := publish.RequireOthers(ctx, result.Objects, result.Packages, unsureFix)
	stored := publish.RequireStored(ctx, result.Objects, opts)
	switch {
	case errors.Is(stored, storeapi.ErrAbsent):
		err = errors.Join(err, stored)
	case stored != nil && !f.assumePublished:
		err = errors.Join(err, stored, errors.New("if the store has these archives, pass --assume-published"))
	}
	return cmp.Or(ctx.Err(), err)
}

func requirePublished(
	ctx context.Context, objects []fission.Object, built []model.Package, opts publish.Options,
) error {
	return errors.Join(publish.Require(ctx, objects, built), publish.RequireStored(ctx, objects, opts))
}

func (a *app) pushCommand() *cobra.Command {
	var f renderFlags
	var opts publish.Options
	var artifact publish.Artifact
	cmd := &cobra.Command{
		Use:   "push oci://REPO:TAG [PATH]",
		Short: "Publish, then push the manifests as a Flux artifact",
		Long: `Publish, then push the manifests as a Flux artifact.

It prints the artifact's reference by digest. The same input gives the same digest.`,
		Example: "  fission-krm push oci://registry.example.com/shop/manifests:main overlays/prod",
		RunE: a.run(func(ctx context.Context, args []string) error {
			ref, err := publish.ParseArtifact(args[0])
			tag, isTag := ref.(name.Tag)
			if err != nil {
				return usageError{err}
			} else if !isTag {
				return usagef("push to a tag, not to a digest")
			}
			f.Deployer, f.forDeployer = deployer.Flux, true
			result, err := a.render(ctx, args[1:], f.projectFlags)
			if err != nil {
				return err
			}
			if artifact.Files, err = result.Files(); err != nil {
				return err
			}
			if err := result.PlainSecrets().Err(); err != nil {
				return err
			}
			opts.ReachStore = throughCluster(ctx, f.target, result.Context)
			if err := a.publishFirst(ctx, result, opts, f); err != nil {
				return err
			}
			artifact.DescribeOrigin(ctx, git.Around(pathArg(args[1:])))
			digest, err := artifact.Push(ctx, tag, opts.Timeout)
			if err != nil {
				return err
			}
			return a.print([]byte("oci://" + tag.Context().Digest(digest).String() + "\n"))
		}),
	}
	f.register(cmd)
	addTarget(cmd, &f.target)
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.Flags().StringVar(&artifact.Source, "source", "", "the repository's URL; the default is Git's origin")
	cmd.Flags().StringVar(&artifact.Revision, "revision", "", "as BRANCH@sha1:COMMIT; the default is Git's HEAD")
	f.addPublishedFlags(cmd)
	addStallTimeout(cmd, &opts)
	return cmd
}
