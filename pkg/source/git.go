package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/text"
)

// This file reads Git's own files. It starts no program, so a copy of a checkout behaves as the checkout does.

// absentSubmodules returns the real paths of the submodules that are not checked out.
func (r *Root) absentSubmodules() []string {
	r.submodulesOnce.Do(func() {
		r.addSubmodules(r.dir, r.gitFile(filepath.Join(r.dir, ".gitmodules")))
		for dir := r.base; dir != r.dir && within(r.dir, dir); dir = filepath.Dir(dir) {
			// The root may hold several checkouts.
			r.addSubmodules(dir, r.gitFile(filepath.Join(dir, ".gitmodules")))
			if dir == filepath.Dir(dir) {
				break
			}
		}
		r.addSubmodules(r.outerModules.dir, r.outerModules.content)
	})
	return r.submodules
}

// gitmodules is such a file in a directory above the root.
type gitmodules struct {
	dir     string
	content []byte
}

// gitFile returns nothing for a file that cannot be read. It is not recorded.
func (r *Root) gitFile(p string) []byte {
	if !filepath.IsAbs(p) {
		return nil
	}
	probe := r.Fork()
	data, err := probe.ReadFile(p)
	if err != nil {
		return nil
	}
	data, _ = text.Decode(data)
	return data
}

func (r *Root) addSubmodules(top string, gitmodules []byte) {
	if len(gitmodules) == 0 {
		return
	}
	_, notAClone := r.store.stat(filepath.Join(top, ".git"))
	entry := regexp.MustCompile(`(?mi)^[ \t]*path[ \t]*=[ \t]*(?:"((?:[^"\\\n]|\\.)*)"|([^#;\n]*))`)
	for _, match := range entry.FindAllSubmatch(gitmodules, -1) {
		name := strings.NewReplacer(`\"`, `"`, `\\`,
			`\`).Replace(string(match[1]) + strings.TrimSpace(string(match[2])))
		dir := filepath.Join(top, filepath.FromSlash(name))
		if dir == top || !within(top, dir) || r.dir != "" && !within(r.dir, dir) {
			continue
		}
		switch entries, err := r.list(dir); {
		case errors.Is(err, fs.ErrNotExist) && notAClone == nil: // Git would have made it, so the entry is stale
		case errors.Is(err, fs.ErrNotExist), err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			return !isLitter(e.Name())
		}):
			r.submodules = append(r.submodules, dir)
		default:
			r.addSubmodules(dir, r.gitFile(filepath.Join(dir, ".gitmodules")))
		}
	}
}

// absentBelow returns the absent submodules that a walk will not enter from dir, by their paths from its start.
func (r *Root) absentBelow(dir *place, entries []fs.DirEntry) (paths []string) {
	for _, submodule := range r.absentSubmodules() {
		if !within(dir.target, submodule) {
			continue
		}
		rel := strings.TrimPrefix(filepath.ToSlash(submodule[len(dir.target):]), "/")
		first, _, _ := strings.Cut(rel, "/")
		if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == first }) {
			paths = append(paths, strings.TrimSuffix(dir.rel+rel, "/"))
		}
	}
	return paths
}

func (r *Root) submoduleError(p string) error {
	return fmt.Errorf("%s is a Git submodule that is not checked out; run `git submodule update --init --recursive`, "+
		"or turn on submodules where the repository is checked out, or list it in %s", r.Display(p), ignoreFile)
}

// IsGitIgnored reports whether the .gitignore files from the root down leave out the file at the absolute path p.
func (r *Root) IsGitIgnored(p string) bool {
	var ignored rules
	rel := prefixFrom(r.dir, filepath.Dir(p)) + filepath.Base(p)
	for i, c := range "/" + rel {
		if c != '/' {
			continue
		}
		if i > 0 && ignored.match(rel[:i-1], true).Ignored { // nothing below it can come back
			return true
		}
		scope := strings.TrimSuffix(rel[:i], "/")
		// Git skips a bad line too.
		_ = ignored.add(string(r.gitFile(filepath.Join(r.dir, scope, ".gitignore"))), scope, "")
	}
	return ignored.match(rel, false).Ignored
}
