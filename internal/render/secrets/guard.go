// Package secrets keeps what is private out of archives: keys, credentials, env files, and what Git ignores.
package secrets

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/source"
)

// Guard judges the files of one scan of a tree.
type Guard struct {
	tree *source.Tree
	// withheld says what a file on disk is read as, such as "the envFile of prod", or "".
	withheld func(realPath string) string

	// looks is filled by Inspect, by the files' Index.
	looks     []look
	found     []finding
	libraries libraries
	ignored   ignoredFiles

	Findings
}

// Findings are what a Guard has let through, and a reviewer should know of.
type Findings struct {
	// Secrets holds the paths of the files that ship only because they are allowed.
	Secrets []string
	// Published holds the absolute paths of those that look secret, and that their library has published.
	Published []string
	// HasGitIgnored means that some of the files are in no commit.
	HasGitIgnored bool
}

// look is what a file's content says about it.
type look struct {
	isPrivateKey bool
	// credentials says of which kind they are, if the file holds any.
	credentials string
}

// finding is a file that looks secret.
type finding struct {
	*source.Entry
	sha256 [sha256.Size]byte
	// what completes a sentence that starts with the file.
	what  string
	isKey bool
	// library is nil for the project's own files.
	library *library
}

// NewGuard returns a guard for one scan. withheld is asked about each file on disk.
func NewGuard(tree *source.Tree, withheld func(realPath string) string) *Guard {
	return &Guard{
		tree: tree, withheld: withheld, looks: make([]look, tree.Len()),
		libraries: libraries{
			tree: tree, python: map[string]map[string]*library{}, isPublicNodePackage: map[string]bool{},
		},
		ignored: ignoredFiles{root: tree.Root(), shipsWhole: map[folderOfPart]bool{}},
	}
}

// Visitor returns what the scan must call. Afterwards, call Finish.
func (g *Guard) Visitor() source.Visitor {
	return source.Visitor{Parallel: g.inspect, Ordered: g.judge}
}

// Finish fills in the Findings, and reports every file that must not ship: the project's own first.
func (g *Guard) Finish() error {
	var own, inLibraries []finding
	byDirectory := map[string][]finding{}
	for _, f := range g.found {
		byDirectory[path.Dir(f.Path)] = append(byDirectory[path.Dir(f.Path)], f)
	}
	for _, f := range g.found {
		switch {
		case f.library != nil && g.libraries.hasPublished(f, byDirectory[path.Dir(f.Path)]):
			g.Published = append(g.Published, f.Origin)
			g.judgeByGit(f.Entry)
		case f.IsAllowed:
			g.Secrets = append(g.Secrets, f.Path)
			g.judgeByGit(f.Entry)
		case f.library != nil:
			inLibraries = append(inLibraries, f)
		default:
			own = append(own, f)
		}
	}
	return errors.Join(slices.Concat(g.refusals(own), g.ignored.errors(), g.refusals(inLibraries))...)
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
	f := finding{Entry: c.Entry, sha256: c.SHA256, isKey: g.looks[c.Index].isPrivateKey}
	if f.what = g.whyWithheld(c); f.what == "" {
		if f.what = g.whySuspect(c); f.what == "" {
			g.judgeByGit(c.Entry)
			return nil
		}
		f.library = g.libraries.holding(c.Entry)
	}
	g.found = append(g.found, f)
	return nil
}

// judgeByGit is only for a file that has no other error, since one is enough.
func (g *Guard) judgeByGit(e *source.Entry) { g.HasGitIgnored = g.ignored.judge(e) || g.HasGitIgnored }

// whyWithheld says how the project itself takes a file for a secret, or returns "".
func (g *Guard) whyWithheld(c *source.Content) string {
	onDisk := c.Entry.RealPath()
	if onDisk == "" {
		return ""
	}
	if readAs := g.withheld(onDisk); readAs != "" && (!c.IsHeld() || !holdsNoValue(c.Head)) {
		return "is " + readAs
	}
	name := filepath.Base(onDisk)
	if name != path.Base(c.Path) && secretByName(name, c.Head) != "" {
		return "looks like another name for " + g.tree.Root().Display(onDisk)
	}
	return ""
}

// whySuspect says what a file looks like by its name or its content, or returns "".
func (g *Guard) whySuspect(c *source.Content) string {
	seen := g.looks[c.Index]
	switch byName := secretByName(path.Base(c.Path), c.Head); {
	case seen.isPrivateKey:
		return "looks like a private key"
	case byName != "":
		return "looks like " + byName
	case seen.credentials != "":
		return "looks like " + seen.credentials
	}
	return ""
}

// refusals gives an error for each of a few files, and one for many. Its advice names each file that it would ship.
func (g *Guard) refusals(found []finding) (errs []error) {
	const few = 3
	for _, all := range byPart(found, func(f finding) *source.Filter { return f.Filter }) {
		if len(all) > few {
			errs = append(errs, g.refusalOfMany(all))
			continue
		}
		for _, f := range all {
			errs = append(errs, fmt.Errorf("%s %s, and an archive would hide it from review; %s",
				g.tree.Describe(f.Entry), f.what, adviceOn(f)))
		}
	}
	return errs
}

func (g *Guard) refusalOfMany(all []finding) error {
	var list strings.Builder
	shown := all[:min(len(all), mostNamed)]
	for _, f := range shown {
		fmt.Fprintf(&list, "  %s %s\n", g.tree.Describe(f.Entry), f.what)
	}
	if len(all) > len(shown) {
		fmt.Fprintf(&list, "  and %d more, which the advice leaves for the next run\n", len(all)-len(shown))
	}
	whose := "files"
	if all[0].library != nil {
		whose = "files among the libraries"
	}
	return fmt.Errorf("%d %s look secret, and an archive would hide them from review:\n%sLook at each, and then %s",
		len(all), whose, &list, adviceOn(shown...))
}

// mostNamed bounds the files in one error.
const mostNamed = 200

func adviceOn(found ...finding) string {
	var patterns []string
	for _, f := range found {
		patterns = append(patterns, f.Filter.Pattern(f.InPart))
	}
	filter := found[0].Filter
	leaveOut := "leave it out with " + filter.Setting("exclude", patterns...)
	switch {
	case filter.IsOfBuild:
		return "have the build remove it, or ship it with " + filter.Setting("allow", patterns...) + " in its source"
	case filter.IsOfFile && found[0].Member == "": // exclude is only for the members of a zip
		leaveOut = "take it out of the config"
	}
	return leaveOut + ", or ship it with " + filter.Setting("allow", patterns...)
}

// LooksSecret reports whether one of a project's own files is refused unless it is allowed.
func LooksSecret(name string, content []byte) bool {
	return secretByName(path.Base(name), content) != "" || holdsPrivateKey(content) ||
		credentialsIn(name, content) != ""
}

// secretByName says what kind of secret a file of this name usually holds, unless it plainly has none.
func secretByName(name string, content []byte) (kind string) {
	switch name = strings.ToLower(name); {
	case isKeyStore(name):
		return "a private key store"
	case isEnvFile(name) && !holdsNoValue(content):
		return "an env file"
	}
	return ""
}

func isKeyStore(name string) bool { return path.Ext(name) == ".p12" || path.Ext(name) == ".pfx" }
