package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
)

// Gap is a path that the commit has, and that the checkout lacks although nobody has deleted it.
type Gap struct {
	Path  string
	Cause Cause
	// MayBeDir is false if the path is known to be a file.
	MayBeDir bool
}

// Cause says why there is a Gap.
type Cause int

// The causes.
const (
	// Sparse is a path outside a sparse checkout.
	Sparse Cause = iota
	// Submodule is one that is not checked out.
	Submodule
	// LinkAsText is a symbolic link that Git has written as a file with the link's text, as core.symlinks=false does.
	LinkAsText
)

func (f *Finder) gapsOf(c *checkout) (gaps []Gap) {
	for _, e := range c.entries {
		if !e.IsSparse && !e.IsLink() && !e.IsSubmodule() || !filepath.IsLocal(e.Name) {
			continue
		}
		path := filepath.Join(c.top, filepath.FromSlash(e.Name))
		info, err := os.Lstat(path)
		switch {
		case e.IsSparse && (err != nil || e.Mode == filemode.Dir):
			gaps = append(gaps, Gap{path, Sparse, !e.Mode.IsFile() || e.IsLink()})
		case e.IsSubmodule() && (err != nil || info.IsDir() && f.isEmpty(path)):
			gaps = append(gaps, Gap{path, Submodule, true})
		case e.IsLink() && err == nil && info.Mode().IsRegular() && looksLikeLinkText(path, info):
			gaps = append(gaps, Gap{path, LinkAsText, true})
		}
	}
	return gaps
}

func (f *Finder) isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && f.holdsOnlyLitter(entries)
}

// looksLikeLinkText is false for a real file that someone has put in a link's place, and not committed yet.
func looksLikeLinkText(path string, info fs.FileInfo) bool {
	const longestPath = 4096
	return info.Size() > 0 && info.Size() <= longestPath && !strings.ContainsAny(readText(path), "\n\x00")
}

// declaredGaps returns the absent submodules that a directory's .gitmodules names. They need no index. isWhole
// means that an entry with no directory at all is stale.
func (f *Finder) declaredGaps(dir string, isWhole bool) (gaps []Gap) {
	for _, module := range Submodules(readText(filepath.Join(dir, ".gitmodules"))) {
		path := filepath.Join(dir, filepath.FromSlash(module.Path))
		if !filepath.IsLocal(module.Path) || path == dir {
			continue
		}
		info, err := os.Lstat(path)
		isMissing := errors.Is(err, fs.ErrNotExist) && !isWhole
		if isMissing || err == nil && info.IsDir() && f.isEmpty(path) {
			gaps = append(gaps, Gap{path, Submodule, true})
		}
	}
	return gaps
}

// isInstalled reports whether a slash-separated path is in a library that a package manager has copied. Such a copy may
// have the .gitmodules of its authors, and never has their submodules.
func isInstalled(name string) bool {
	return slices.ContainsFunc([]string{"/node_modules/", "/vendor/", "/site-packages/"}, func(folder string) bool {
		return strings.Contains("/"+name, folder)
	})
}

// Module is an entry of a .gitmodules file.
type Module struct{ Name, Path string }

// Submodules returns the entries of a .gitmodules file, as far as it can be parsed.
func Submodules(gitmodules string) (modules []Module) {
	if gitmodules == "" {
		return nil
	}
	parsed := gitconfig.New()
	const unnamed = "[submodule \".\"]\n" // for a path that has lost its heading
	_ = gitconfig.NewDecoder(strings.NewReader(unnamed + gitmodules)).Decode(parsed)
	for _, section := range parsed.Section("submodule").Subsections {
		modules = append(modules, Module{section.Name, section.Option("path")})
	}
	return modules
}
