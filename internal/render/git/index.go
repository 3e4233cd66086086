package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
)

// Entry is a path in Git's index.
type Entry struct {
	// Name is slash-separated, from the top of the checkout.
	Name string
	Mode filemode.FileMode
	// IsSparse means that Git does not expect the path to be there.
	IsSparse bool
}

// IsLink reports whether the entry is a symbolic link.
func (e Entry) IsLink() bool { return e.Mode == filemode.Symlink }

// IsSubmodule reports whether the entry is a commit of another repository.
func (e Entry) IsSubmodule() bool { return e.Mode == filemode.Submodule }

// ParseIndex returns the entries of an index file, sorted by name.
func ParseIndex(data []byte) ([]Entry, error) {
	var decoded index.Index
	err := index.NewDecoder(bytes.NewReader(data)).Decode(&decoded)
	entries := make([]Entry, len(decoded.Entries))
	for i, e := range decoded.Entries {
		entries[i] = Entry{strings.TrimSuffix(e.Name, "/"), e.Mode, e.SkipWorktree}
	}
	// Neither a sparse index's marker nor the checksum that feature.manyFiles leaves out has a bearing on the entries.
	isSparseIndex := errors.Is(err, index.ErrUnknownExtension) &&
		slices.ContainsFunc(entries, func(e Entry) bool { return e.Mode == filemode.Dir })
	hasNoChecksum := errors.Is(err, index.ErrInvalidChecksum) && bytes.HasSuffix(data, make([]byte, 20))
	areNamesWhole := !slices.ContainsFunc(entries, func(e Entry) bool {
		return e.Name == "" || strings.ContainsRune(e.Name, 0)
	})
	if (isSparseIndex || hasNoChecksum) && areNamesWhole {
		return entries, nil
	}
	return entries, err
}

// checkout is one work tree.
type checkout struct {
	top, gitDir string
	// hasIndex is false if nothing tells which files are tracked.
	hasIndex bool
	entries  []Entry
	rules    rules
}

// open reads the checkout in a directory that has a .git.
func (f *Finder) open(top string) (*checkout, error) {
	c := &checkout{top: top, gitDir: f.gitDir(top)}
	if c.gitDir == "" {
		return c, nil
	}
	path := filepath.Join(c.gitDir, "index")
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		objects, _ := fs.Glob(os.DirFS(c.gitDir), "objects/*/*")
		c.hasIndex = f.Ceiling == "" && len(objects) == 0 // a new repository, which tracks nothing yet
		return c, nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		c.entries, err = ParseIndex(data)
	}
	if err != nil && f.Ceiling == "" { // the library reads neither a split index nor one with SHA-256
		c.entries, err = listWithGit(top)
	}
	if err != nil {
		return &checkout{top: top}, fmt.Errorf("the index of the Git checkout cannot be read, so nothing tells "+
			"whether files are missing or private (%w); run fission-krm where `git status` works, "+
			"or on a copy without .git", err)
	}
	c.hasIndex = true
	return c, nil
}

// gitDir follows the .git file of a submodule or of `git worktree`. It returns "" for one that is out of reach.
func (f *Finder) gitDir(top string) string {
	dir := filepath.Join(top, ".git")
	if named, isFile := strings.CutPrefix(readText(dir), "gitdir:"); isFile {
		dir = joinUnlessAbsolute(top, named)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || f.Ceiling != "" && !Within(f.Ceiling, dir) {
		return ""
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return ""
	}
	return dir
}

func joinUnlessAbsolute(dir, line string) string {
	path := filepath.FromSlash(strings.TrimSpace(line))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func listWithGit(top string) (entries []Entry, _ error) {
	listing, err := exec.CommandContext(context.Background(), "git", "-C", top, "-c", "core.fsmonitor=false",
		"ls-files", "-z", "-t", "--stage").Output()
	if err != nil {
		return nil, fmt.Errorf("git ls-files: %w", err)
	}
	for line := range strings.SplitSeq(string(listing), "\x00") {
		facts, name, _ := strings.Cut(line, "\t") // the tag, the mode, the hash and the stage
		if fields := strings.Fields(facts); len(fields) == 4 {
			mode, err := filemode.New(fields[1])
			if err != nil {
				return nil, fmt.Errorf("git ls-files: %w", err)
			}
			entries = append(entries, Entry{name, mode, fields[0] == "S"})
		}
	}
	return entries, nil
}

// name returns what the index would call a path in the checkout.
func (c *checkout) name(path string) string {
	return strings.TrimPrefix(filepath.ToSlash(path[len(c.top):]), "/")
}

// from returns the entries from the first one that is not before name.
func (c *checkout) from(name string) []Entry {
	i, _ := slices.BinarySearchFunc(c.entries, name, func(e Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
	return c.entries[i:]
}

func (c *checkout) find(path string) (Entry, bool) {
	name := c.name(path)
	rest := c.from(name)
	if len(rest) > 0 && rest[0].Name == name {
		return rest[0], true
	}
	return Entry{}, false
}

func (c *checkout) isSubmodule(path string) bool {
	entry, _ := c.find(path)
	return entry.IsSubmodule()
}
