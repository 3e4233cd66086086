package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Repository is the one around a directory.
type Repository struct {
	Dir string
	// index, if set, stands in for the repository's own.
	index string
	stdin string
}

// Around returns the repository of a file or directory.
func Around(path string) Repository {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		path = filepath.Dir(path)
	}
	return Repository{Dir: path}
}

func (r Repository) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", r.Dir}, args...)...)
	if r.index != "" {
		cmd.Env = append(os.Environ(), "GIT_INDEX_FILE="+r.index)
	}
	cmd.Stdin = strings.NewReader(r.stdin)
	out, err := cmd.Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok && len(exit.Stderr) > 0 {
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

// Resolve returns the hash of the commit that a name stands for, or "".
func (r Repository) Resolve(ctx context.Context, name string) string {
	commit, _ := r.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	return commit
}

// IsPushed reports whether no file has changed since a commit that a remote's branch has.
func (r Repository) IsPushed(ctx context.Context) bool {
	changes, err := r.run(ctx, "status", "--porcelain", "--", ".")
	branches, _ := r.run(ctx, "branch", "--remotes", "--contains", "HEAD")
	return err == nil && changes == "" && branches != ""
}

// Contains reports whether the history of a commit has another. A clone that lacks a part of it does not know.
func (r Repository) Contains(ctx context.Context, commit, ancestor string) (contains, isKnown bool) {
	_, err := r.run(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok && exit.ExitCode() == 1 {
		shallow, _ := r.run(ctx, "rev-parse", "--is-shallow-repository")
		return false, shallow == "false"
	}
	return err == nil, err == nil
}

// Origin returns the URL of the remote called origin, or "". It is without the token that CI may have put there.
func (r Repository) Origin(ctx context.Context) string {
	url, _ := r.run(ctx, "config", "--get", "remote.origin.url")
	return regexp.MustCompile(`(?i)^(https?://)[^/]*@`).ReplaceAllString(strings.TrimSpace(url), "$1")
}

// Branch returns the one that is checked out, or "".
func (r Repository) Branch(ctx context.Context) string {
	branch, _ := r.run(ctx, "branch", "--show-current")
	return branch
}

// PathInTree returns that of the directory, from the top of the repository. It is "" at the top, or outside any.
func (r Repository) PathInTree(ctx context.Context) string {
	prefix, _ := r.run(ctx, "rev-parse", "--show-prefix")
	return prefix
}

// Head returns the branch and commit that are checked out, as Flux writes them, or "".
func (r Repository) Head(ctx context.Context) string {
	commit, err := r.run(ctx, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return ""
	}
	algorithm := "sha1"
	if len(commit) == 64 {
		algorithm = "sha256"
	}
	return strings.TrimPrefix(r.Branch(ctx)+"@"+algorithm+":"+commit, "@")
}
