package diff

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/support/diag"
)

// Rendered returns the side for a render.
func Rendered(result *render.Result) Side {
	return Side{Objects: result.Objects, Packages: result.Packages, FromEnvFiles: result.FromEnvFiles}
}

func renderSide(ctx context.Context, path string, opts render.Options) (Side, error) {
	opts.Unfolded = true
	result, err := render.Path(ctx, path, opts)
	if err != nil {
		return Side{}, err
	}
	return Rendered(result), nil
}

// AtRevision renders the project at path as a Git revision has it. Its files go into the empty directory scratch,
// which must stay until the sides have been compared. A project, overlay or lock that the revision lacks has no
// objects. No revision has what Git ignores, so today's files stand in for that.
func AtRevision(
	ctx context.Context, path, name, scratch string, now *render.Result, opts render.Options,
) (Side, error) {
	repository := git.Around(path)
	revision, err := repository.Revision(ctx, name)
	if err != nil {
		return Side{}, err
	}
	project := filepath.FromSlash(revision.Prefix)
	if repository.Dir != path {
		project = filepath.Join(project, filepath.Base(path))
	}
	attempt := func(dir string, only []string) (Side, error) {
		opts.Root = filepath.Join(scratch, dir)
		if opts.Lacking, err = revision.Export(ctx, opts.Root, only); err != nil {
			return Side{}, err
		}
		if err := copyInto(opts.Root, revision.Top, now.GitIgnored); err != nil {
			return Side{}, err
		}
		if _, err := os.Stat(filepath.Join(opts.Root, project)); errors.Is(err, fs.ErrNotExist) {
			return Side{}, render.ErrNoProject
		}
		return renderSide(ctx, filepath.Join(opts.Root, project), opts)
	}
	// Most revisions need only the directories that today's render has read. Any other fails the first attempt.
	side, err := attempt("some", now.Read)
	if err != nil && len(opts.Lacking) > 0 {
		side, err = attempt("all", nil)
	}
	problems, _ := errors.AsType[diag.List](err)
	hasNoRelease := slices.ContainsFunc(problems, func(d diag.Diagnostic) bool { return d.Kind == diag.NoRelease })
	if hasNoRelease || errors.Is(err, render.ErrNoProject) {
		return Side{}, nil
	}
	side.LacksGitIgnored = true
	return side, err
}

// copyInto gives the export in scratch those of the files of the work tree top that it lacks.
func copyInto(scratch, top string, files []string) error {
	export, err := os.OpenRoot(scratch)
	if err != nil {
		return err
	}
	defer export.Close()
	for _, file := range files {
		name, _ := filepath.Rel(top, file) // both are absolute
		_, err := export.Lstat(name)
		if !errors.Is(err, fs.ErrNotExist) || export.MkdirAll(filepath.Dir(name), 0o700) != nil {
			continue // the revision has something there
		}
		if err := copyFile(export, name, file); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(export *os.Root, name, file string) error {
	from, err := os.Open(file)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := export.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// OfOverlay renders the project at path with another overlay, and names its objects as those of now are named.
// Else a namespace or a nameSuffix would make each function one to remove and one to add.
func OfOverlay(ctx context.Context, path, overlay string, now Side, opts render.Options) (Side, error) {
	opts.Overlay = overlay
	side, err := renderSide(ctx, path, opts)
	to := namespacesOf(now)
	if len(to) == 1 && len(namespacesOf(side)) == 1 {
		for _, o := range side.Objects {
			if o.Namespace() != "" {
				o.Move(to[0])
			}
		}
	}
	side.IgnoresSuffix = true
	return side, err
}

func namespacesOf(side Side) (namespaces []string) {
	for _, o := range side.Objects {
		if o.IsFission() && !slices.Contains(namespaces, o.Namespace()) {
			namespaces = append(namespaces, o.Namespace())
		}
	}
	return namespaces
}

// AsDeclared returns a side as it can be compared with a cluster: Fission's objects and generated ones, with no
// defaults.
func AsDeclared(side Side) Side {
	var objects []fission.Object
	for _, o := range side.Objects {
		if slices.Contains(fission.Kinds(), o.Kind()) || o.Generator() != "" {
			objects = append(objects, drift.Declared(o))
		}
	}
	side.Objects = objects
	return side
}
