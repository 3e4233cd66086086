// Package secrets keeps what is private out of archives: keys, credentials, env files, and what Git ignores.
package secrets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/source"
)

// Guard judges the files of one scan of a tree.
type Guard struct {
	tree *source.Tree
	// withheld says what a file on disk is read as, such as "the envFile of prod", or "".
	withheld func(realPath string) string

	// looks is filled by Inspect, by the files' Index.
	looks    []look
	refusals []error
	keys     []*source.Entry
	ignored  ignoredFiles

	Findings
}

// Findings are what a Guard has let through, and a reviewer should know of.
type Findings struct {
	// Secrets holds the paths of the files that ship only because they are allowed.
	Secrets []string
	// HasGitIgnored means that some of the files are in no commit.
	HasGitIgnored bool
}

// look is what a file's content says about it.
type look struct {
	isPrivateKey bool
	// credentials says of which kind they are, if the file holds any.
	credentials string
}

// NewGuard returns a guard for one scan. withheld is asked about each file on disk.
func NewGuard(tree *source.Tree, withheld func(realPath string) string) *Guard {
	return &Guard{
		tree: tree, withheld: withheld, looks: make([]look, tree.Len()),
		ignored: ignoredFiles{root: tree.Root(), shipsWhole: map[folderOfPart]bool{}},
	}
}

// Visitor returns what the scan must call. Afterwards, ask Err.
func (g *Guard) Visitor() source.Visitor {
	return source.Visitor{Parallel: g.inspect, Ordered: g.judge}
}

// Err reports every file that must not ship.
func (g *Guard) Err() error {
	return errors.Join(slices.Concat(g.refusals, g.keyErrors(), g.ignored.errors())...)
}

func (g *Guard) inspect(c *source.Content) error {
	found := &g.looks[c.Index]
	if c.IsHeld() {
		*found = look{holdsPrivateKey(c.Head), credentialsIn(c.Path, c.Head)}
		return nil
	}
	if bytes.IndexByte(c.Head, 0) >= 0 { // a large program may well hold a library's test keys
		return nil
	}
	var search keySearch
	_, err := c.WriteTo(&search)
	found.isPrivateKey = search.hasFound
	return err
}

func (g *Guard) judge(c *source.Content) error {
	e := c.Entry
	byName, what := secretByName(path.Base(e.Path)), g.whyPrivate(c)
	isKey := g.looks[c.Index].isPrivateKey || byName == keyStore
	isSecret := isKey || what != ""
	if isSecret {
		g.Secrets = append(g.Secrets, e.Path)
	}
	switch {
	case !isSecret || e.IsAllowed: // one error is enough for a file
		g.HasGitIgnored = g.ignored.judge(e) || g.HasGitIgnored
	case isKey:
		g.keys = append(g.keys, e)
	case len(g.refusals) < source.MaxErrors:
		g.refusals = append(g.refusals, g.refusal(e, what))
	}
	return nil
}

// whyPrivate says why a file that is no private key must not ship, or returns "".
func (g *Guard) whyPrivate(c *source.Content) string {
	onDisk, readAs := c.Entry.RealPath(), ""
	if onDisk != "" {
		readAs = g.withheld(onDisk)
	}
	byName, byContent := secretByName(path.Base(c.Path)), g.looks[c.Index].credentials
	switch {
	case readAs != "" && (!c.IsHeld() || !isBlank(c.Head)):
		return "is " + readAs
	case byName != "" || byContent != "":
		return "looks like " + cmp.Or(byName, byContent)
	case onDisk != "" && secretByName(filepath.Base(onDisk)) != "":
		return "looks like another name for " + g.tree.Root().Display(onDisk)
	}
	return ""
}

func (g *Guard) refusal(e *source.Entry, what string) error {
	pattern := e.Filter.Pattern(e.InPart)
	leaveOut := "leave it out with " + e.Filter.Setting("exclude", pattern)
	if e.Filter.IsOfFile && e.Member == "" { // exclude is only for the members of a zip
		leaveOut = "take it out of the config"
	}
	return fmt.Errorf("%s %s, and an archive would hide it from review; %s, or ship it with %s", g.tree.Describe(e),
		what,
		leaveOut, e.Filter.Setting("allow", pattern))
}

// keyErrors names a few keys one by one. Many, as in a vendored library's tests, get one error for each part.
func (g *Guard) keyErrors() (errs []error) {
	const few = 3
	for _, keys := range byPart(g.keys) {
		f := keys[0].Filter
		if len(keys) > few {
			errs = append(errs,
				fmt.Errorf("%d files look like private keys, such as %s, and an archive would hide them from review; "+
					"exclude them, or if they are only for tests, ship them with %s", len(keys),
					g.tree.Describe(keys[0]),
					f.Setting("allow", coveringPatterns(keys)...)))
			continue
		}
		for _, e := range keys {
			kind := "a private key"
			if secretByName(path.Base(e.Path)) == keyStore {
				kind = keyStore
			}
			errs = append(errs, g.refusal(e, "looks like "+kind))
		}
	}
	return errs
}

// coveringPatterns returns one for each extension below the files' common directory, or for that
// directory if it is not the top.
func coveringPatterns(files []*source.Entry) (patterns []string) {
	dir, f := path.Dir(files[0].InPart), files[0].Filter
	for _, e := range files {
		for dir != "." && !strings.HasPrefix(e.InPart, dir+"/") {
			dir = path.Dir(dir)
		}
	}
	top := f.Pattern(strings.TrimPrefix(dir+"/", "./"))
	for _, e := range files {
		name := path.Base(f.Pattern(e.InPart))
		if ext := path.Ext(name); ext != "" {
			name = "*" + ext
		}
		patterns = append(patterns, top+"**/"+name)
	}
	patterns = slices.Compact(slices.Sorted(slices.Values(patterns)))
	if len(patterns) > 1 && dir != "." {
		return []string{top}
	}
	return patterns
}
