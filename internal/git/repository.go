package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Repository is the one around a directory.
type Repository struct {
	Dir string
	// index, if set, stands in for the repository's own.
	index string
}

// Around returns the repository of a file or directory.
func Around(path string) Repository {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		path = filepath.Dir(path)
	}
	return Repository{Dir: path}
}

func (r Repository) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", r.Dir}, args...)...)
	if r.index != "" {
		cmd.Env = append(os.Environ(), "GIT_INDEX_FILE="+r.index)
	}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		err = fmt.Errorf("git: %s (%w)", bytes.TrimSpace(exit.Stderr), err)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// Commit returns the commit that is checked out, or "" if there is none. It ends in -dirty if a file
// has changed, other than those at the absolute paths given.
func (r Repository) Commit(ctx context.Context, except []string) string {
	commit, err := r.run(ctx, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return ""
	}
	top, _ := r.run(ctx, "rev-parse", "--show-toplevel")
	changes, _ := r.run(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
	for change := range strings.SplitSeq(changes, "\x00") {
		const flags = len("?? ")
		if len(change) > flags && !slices.Contains(except, filepath.Join(top, change[flags:])) {
			return commit + "-dirty"
		}
	}
	return commit
}

// Contains reports whether the history of a commit has another. A clone that lacks a part of it does not know.
func (r Repository) Contains(ctx context.Context, commit, ancestor string) (contains, isKnown bool) {
	_, err := r.run(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		shallow, _ := r.run(ctx, "rev-parse", "--is-shallow-repository")
		return false, shallow == "false"
	}
	return err == nil, err == nil
}

// Export writes the files of a revision into an empty directory, as a checkout with its submodules would have them.
// It returns where the repository's Dir is in that.
func (r Repository) Export(ctx context.Context, revision, into string) (dir string, _ error) {
	prefix, err := r.run(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return "", err
	}
	commit, err := r.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("the repository has no commit %q; fetch it, as a CI checkout often has only one",
			revision)
	}
	if r.Dir, err = r.run(ctx, "rev-parse", "--show-toplevel"); err != nil {
		return "", err
	}
	return filepath.Join(into, prefix), r.export(ctx, commit, into)
}

// export does not use `git archive`, which leaves out and rewrites files as .gitattributes says.
func (r Repository) export(ctx context.Context, commit, into string) (err error) {
	scratch, err := os.MkdirTemp("", "fission-krm-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	r.index = filepath.Join(scratch, "index")
	// The work tree is the new directory, so that the commit's own .gitattributes count, and no hook runs.
	plain := []string{"--work-tree=" + into, "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false",
		"-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + scratch}
	for _, args := range [][]string{{"read-tree", commit}, {"checkout-index", "--all"}} {
		if _, err := r.run(ctx, slices.Concat(plain, args)...); err != nil {
			return err
		}
	}
	entries, err := r.run(ctx, "ls-tree", "-r", "-d", "-z", commit)
	for entry := range strings.SplitSeq(entries, "\x00") {
		if rest, isSubmodule := strings.CutPrefix(entry, "160000 commit "); isSubmodule {
			commit, path, _ := strings.Cut(rest, "\t")
			// One that is not at hand stays empty, and the render says so if it needs that.
			_ = Repository{Dir: filepath.Join(r.Dir, path)}.export(ctx, commit, filepath.Join(into, path))
		}
	}
	return err
}

// Origin returns the URL of the remote called origin, or "".
func (r Repository) Origin(ctx context.Context) string {
	url, _ := r.run(ctx, "config", "--get", "remote.origin.url")
	return strings.TrimSpace(url)
}

// Revision returns the branch and commit that are checked out, as Flux writes them, or "".
func (r Repository) Revision(ctx context.Context) string {
	commit, err := r.run(ctx, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return ""
	}
	algorithm := "sha1"
	if len(commit) == 64 {
		algorithm = "sha256"
	}
	branch, _ := r.run(ctx, "branch", "--show-current") // there may be none
	return strings.TrimPrefix(branch+"@"+algorithm+":"+commit, "@")
}
