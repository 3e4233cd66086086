package git

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Revision is a commit of a work tree's repository.
type Revision struct {
	// Top is the absolute path of the work tree. Prefix is the way from there to the Repository's Dir.
	Top, Prefix string
	commit      string
}

// Revision returns the commit that a name such as HEAD~2 or main stands for.
func (r Repository) Revision(ctx context.Context, name string) (Revision, error) {
	places, err := r.run(ctx, "rev-parse", "--show-toplevel", "--show-prefix")
	if err != nil {
		return Revision{}, err
	}
	commit, err := r.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	if err != nil {
		return Revision{}, fmt.Errorf("the repository has no commit %q; fetch it, as a CI checkout often has only one",
			name)
	}
	top, prefix, _ := strings.Cut(places, "\n")
	return Revision{filepath.FromSlash(top), prefix, commit}, nil
}

// Export writes the revision's files into a new directory, as a checkout with its submodules would have them.
//
// Given some files of the work tree, it leaves out each directory that is still there and holds none of them. A
// dangling link stands in its place, and the result says so, as source.Root.Lacking expects.
func (r Revision) Export(ctx context.Context, into string, only []string) (lacking map[string]string, _ error) {
	entries, leftOut, err := r.list(ctx, r.directoriesOf(only))
	if err != nil {
		return nil, err
	}
	if err := r.checkOut(ctx, entries, into); err != nil {
		return nil, err
	}
	if into, err = filepath.EvalSymlinks(into); err != nil {
		return nil, err
	}
	for _, name := range leftOut {
		link := filepath.Join(into, name)
		if lacking == nil {
			lacking = map[string]string{}
		}
		lacking[link] = "has not been exported"
		err = errors.Join(err, os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(".fission-krm-nowhere", link))
	}
	return lacking, err
}

// directoriesOf returns those that lead to some files, each with a slash at its end. Nothing stands for all.
func (r Revision) directoriesOf(files []string) []string {
	const mostArguments = 2000
	directories := map[string]bool{"./": true}
	for _, file := range files {
		for dir := filepath.Dir(file); Within(r.Top, dir) && dir != r.Top; dir = filepath.Dir(dir) {
			directories[filepath.ToSlash(dir[len(r.Top)+1:])+"/"] = true
		}
	}
	if len(files) == 0 || len(directories) > mostArguments || runtime.GOOS == "windows" { // which may have no links
		return nil
	}
	return slices.Sorted(maps.Keys(directories))
}

// list returns the files and submodules to export, as `git ls-tree` prints them, and the directories to leave out.
func (r Revision) list(ctx context.Context, directories []string) (entries, leftOut []string, _ error) {
	lsTree := func(args ...string) ([]string, error) {
		out, err := Repository{Dir: r.Top}.run(ctx,
			append([]string{"--literal-pathspecs", "ls-tree", "-z"}, args...)...)
		return strings.FieldsFunc(out, func(c rune) bool { return c == 0 }), err
	}
	if directories == nil {
		entries, err := lsTree("-r", r.commit)
		return entries, nil, err
	}
	listed, err := lsTree(append([]string{r.commit, "--"}, directories...)...)
	var removed []string
	for _, entry := range listed {
		_, name, _ := strings.Cut(entry, "\t")
		_, isGone := os.Lstat(filepath.Join(r.Top, name))
		switch {
		case !strings.HasPrefix(entry, "040000 "):
			entries = append(entries, entry)
		case isGone != nil:
			removed = append(removed, name)
		default:
			leftOut = append(leftOut, name)
		}
	}
	if err == nil && len(removed) > 0 {
		listed, err = lsTree(append([]string{"-r", r.commit, "--"}, removed...)...)
		entries = append(entries, listed...)
	}
	return entries, leftOut, err
}

// checkOut does not use `git archive`, which leaves out and rewrites files as .gitattributes says.
func (r Revision) checkOut(ctx context.Context, entries []string, into string) (err error) {
	scratch, err := os.MkdirTemp("", "fission-krm-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := os.MkdirAll(into, 0o700); err != nil {
		return err
	}
	repository := Repository{Dir: r.Top, index: filepath.Join(scratch, "index")}
	repository.stdin = strings.Join(append(entries, ""), "\x00")
	// The work tree is the new directory, so that the commit's own .gitattributes count, and no hook runs.
	plain := []string{"--work-tree=" + into, "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false",
		"-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + scratch}
	for _, args := range [][]string{{"update-index", "-z", "--index-info"}, {"checkout-index", "--all"}} {
		if _, err := repository.run(ctx, slices.Concat(plain, args)...); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if rest, isSubmodule := strings.CutPrefix(entry, "160000 commit "); isSubmodule {
			commit, name, _ := strings.Cut(rest, "\t")
			// One that is not at hand stays empty, and the render says so if it needs that.
			_, _ = Revision{Top: filepath.Join(r.Top, name), commit: commit}.Export(ctx, filepath.Join(into, name), nil)
		}
	}
	return nil
}
