// Package pack makes archives of files, and gives each a delivery: inline, by URL, in the store or as an image.
package pack

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack/dependencies"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Archives reads the sources of all Packages, and fills in their archives.
type Archives struct {
	Root *source.Root
	// Config, if set, names env files that must not ship.
	Config     *config.Config
	Deliveries Deliveries
}

// job is the work for one Package. Equal work is shared between jobs.
type job struct {
	pkg, env *model.Object
	plan     plan
	tree     func() (*source.Tree, error)
	build    func() (built, error)
	withheld *settingsFiles
	// command is the path, in the archive, of what a builder runs.
	command string
}

// built is an archive that has passed its inspection.
type built struct {
	*archive.Archive
	secrets.Findings
}

// Apply implements model.Step.
func (a Archives) Apply(ctx context.Context, s *model.Set) error {
	jobs, err := selectTrees(ctx, s, a.Root, a.Config)
	if err != nil {
		return err
	}
	a.shareBuilds(ctx, s.Version, jobs)
	packages, errs := make([]model.Package, len(jobs)), make([]error, len(jobs))
	err = parallel.Each(len(jobs), func(i int) error {
		if budget.From(ctx).Err() != nil {
			return nil //nolint:nilerr // It is reported below, once.
		}
		packages[i], errs[i] = a.deliver(jobs[i])
		if errs[i] == nil {
			_ = budget.From(ctx).Spend(budget.Limits{Memory: int64(len(packages[i].Literal)) * budget.PerLiteralByte})
		}
		return nil
	})
	if err := cmp.Or(ctx.Err(), budget.From(ctx).Err(), err); err != nil {
		return err
	}
	for i, j := range jobs {
		if errs[i] != nil {
			s.Problems.AddError(j.pkg.Code.At, errs[i])
			// A stand-in, so that validation reports only what else is wrong.
			setArchive(j.pkg, j.pkg.Code.Role, URL("unknown", ""), "unknown")
			continue
		}
		adviseOn(s, j, packages[i])
		s.Packages = append(s.Packages, packages[i])
	}
	hintAtEqualPackages(s)
	return nil
}

// shareBuilds gives each job a build, and equal jobs the same one.
func (a Archives) shareBuilds(ctx context.Context, version fission.Version, jobs []*job) {
	type buildKey struct {
		tree    *source.Tree
		request archive.Request
	}
	var builder archive.Builder
	builds := map[buildKey]func() (built, error){}
	for _, j := range jobs {
		tree, err := j.tree()
		if err == nil {
			j.plan, err = planDelivery(j, tree, a.Deliveries.For(j.pkg.Code.Delivery), version)
		}
		if err != nil {
			j.build = func() (built, error) { return built{}, err }
			continue
		}
		key := buildKey{tree, j.plan.request}
		if builds[key] == nil {
			builds[key] = sync.OnceValues(func() (built, error) {
				inspection := j.inspect(tree)
				made, err := builder.Build(ctx, tree, key.request, inspection.visitor())
				if err := cmp.Or(err, inspection.err()); err != nil {
					return built{}, err
				}
				made.Warnings = append(made.Warnings, inspection.warnings...)
				return built{made, inspection.Findings}, nil
			})
		}
		j.build = builds[key]
	}
}

// Scan only reads the sources, for a root that records them. It returns what is wrong with them.
type Scan struct {
	Root   *source.Root
	Config *config.Config
}

// Apply implements model.Step.
func (scan Scan) Apply(ctx context.Context, s *model.Set) error {
	jobs, err := selectTrees(ctx, s, scan.Root, scan.Config)
	var found diag.Collector
	for _, j := range jobs {
		tree, err := j.tree()
		if err == nil {
			inspection := j.inspect(tree)
			_, err = tree.Scan(ctx, inspection.visitor())
			err = cmp.Or(err, inspection.err())
			s.Published = append(s.Published, inspection.Published...)
		}
		found.AddError(j.pkg.Code.At, err)
	}
	return cmp.Or(err, found.Err())
}

// selectTrees lists all files before any is read, so that the root knows which are shared.
func selectTrees(ctx context.Context, s *model.Set, root *source.Root, c *config.Config) (jobs []*job, _ error) {
	withheld := sync.OnceValue(func() *settingsFiles { return newSettingsFiles(root, c, s.EnvFiles) })
	project := dependencies.NewProject(root)
	trees := map[string]func() (*source.Tree, error){}
	for _, pkg := range s.OfKind(fission.Package) {
		if pkg.Code == nil {
			continue
		}
		env, _ := s.Follow(pkg, fission.Environment)
		spec := pkg.Code.Files
		if words := strings.Fields(node.Text(pkg.Spec(), "buildcmd")); len(words) > 0 {
			spec.Command = path.Clean(words[0])
		}
		use := useOf(pkg.Code.Role, spec.Command)
		if spec.Lone != source.Wrap && pkg.Code.Role == fission.Deployment && env != nil && env.KeepsArchive() {
			spec.Lone = source.Pass
		}
		key := fmt.Sprintf("%#v %d", spec, use)
		if trees[key] == nil {
			trees[key] = sync.OnceValues(func() (*source.Tree, error) {
				return selectTree(ctx, root, spec, func(tree *source.Tree) error { return project.Follow(tree, use) })
			})
		}
		jobs = append(jobs, &job{pkg: pkg, env: env, tree: trees[key], command: spec.Command})
	}
	err := parallel.Each(len(jobs), func(i int) error {
		_, _ = jobs[i].tree() // the caller asks again, and reports errors in order
		if i == 0 {           // beside the other trees
			withheld()
		}
		return nil
	})
	if err := cmp.Or(ctx.Err(), budget.From(ctx).Err(), err); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		j.withheld = withheld()
	}
	return jobs, nil
}

func useOf(role fission.Role, command string) dependencies.Use {
	switch {
	case role != fission.Source:
		return dependencies.Run
	case command == "" || command == "build":
		return dependencies.Built
	}
	return dependencies.BuiltByOwnCommand
}

func selectTree(
	ctx context.Context, root *source.Root, spec source.Spec, followDependencies func(*source.Tree) error,
) (*source.Tree, error) {
	if err := budget.From(ctx).Err(); err != nil {
		return nil, err
	}
	tree, err := root.Select(ctx, spec)
	if err == nil {
		err = followDependencies(tree)
	}
	if err != nil {
		return nil, err
	}
	memory := int64(tree.Len())*budget.PerFile + 3*tree.PathBytes()
	return tree, budget.From(ctx).Spend(budget.Limits{Bytes: tree.Size(), Memory: memory})
}
