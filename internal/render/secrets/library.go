package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// What a library has published is no secret, and many publish the keys of their tests. But a user's own key may lie
// among them, so being in a library is not enough.
//
// pip leaves a RECORD of each file's hash, and that settles it. npm, Go and Debian leave none. There a file counts as
// published only if the library has a use for it: as a part of its tests or its manual, as a file that its code
// names, or as the key of a certificate that is built in. Only the archive's own files are read, so the verdict is
// the same on every machine.

// library is code from elsewhere.
type library struct {
	// dir is in the archive.
	dir string
	// record has the hash of each file by its path in the archive, if the installer has left one.
	record map[string]string
}

// libraries finds those of one archive.
type libraries struct {
	tree *source.Tree
	// python has the packages that were installed into a directory, by their names in it.
	python map[string]map[string]*library
	// isPublicNodePackage is by the package's directory. Finding that out reads the project's locks.
	isPublicNodePackage map[string]bool
}

// holding returns the library that has a file, or nil if that is the project's own.
func (l *libraries) holding(e *source.Entry) *library {
	names := strings.Split(e.Path, "/")
	for i := len(names) - 2; i >= 0; i-- {
		if names[i] == "node_modules" {
			return l.nodePackage(e, names, i+1)
		}
	}
	for i := range names {
		if found, isInstalled := l.pythonPackages(path.Join(names[:i]...))[names[i]]; isInstalled {
			return found
		}
	}
	for i, name := range names {
		if name != "vendor" {
			continue
		}
		if dir := path.Join(names[:i+1]...); l.tree.Entry(dir+"/modules.txt") != nil {
			return goModule(dir, l.tree.Content(dir+"/modules.txt"), e.Path)
		}
	}
	return nil
}

// nodePackage returns the one whose name starts at an index of a file's path.
func (l *libraries) nodePackage(e *source.Entry, names []string, start int) *library {
	end := start + 1
	if strings.HasPrefix(names[start], "@") {
		end = min(end+1, len(names))
	}
	dir, name := path.Join(names[:end]...), path.Join(names[start:end]...)
	if _, isKnown := l.isPublicNodePackage[dir]; !isKnown {
		var manifest struct{ Private bool }
		err := json.Unmarshal(text.ToUTF8(l.tree.Content(dir+"/package.json")), &manifest)
		l.isPublicNodePackage[dir] = err == nil && !manifest.Private && !l.isCopyOfOwnCode(names[:start], name)
	}
	isLinkToOwnCode := e.RealPath() != "" && !strings.Contains(filepath.ToSlash(e.RealPath()), "/node_modules/")
	if isLinkToOwnCode || !l.isPublicNodePackage[dir] {
		return nil
	}
	return &library{dir: dir}
}

// isCopyOfOwnCode reports whether npm or pnpm has taken a package from the disk. modules is the path of its folder.
func (l *libraries) isCopyOfOwnCode(modules []string, name string) bool {
	project := path.Join(modules[:slices.Index(modules, "node_modules")]...)
	fromDisk := regexp.MustCompile(`(^|[\s"'/])` + regexp.QuoteMeta(name) +
		`(@file:|"\s*:\s*"(file:|link:|workspace:|\.)|"\s*:\s*\{[^{}]*"resolved"\s*:\s*"file:)`)
	notes := []string{
		"package.json", "package-lock.json", "pnpm-lock.yaml", "node_modules/.package-lock.json",
		"node_modules/.pnpm/lock.yaml",
	}
	return slices.ContainsFunc(notes, func(file string) bool {
		return fromDisk.Match(l.tree.Content(path.Join(project, file)))
	})
}

// goModule returns the one in a vendor directory that has a file, unless it is a copy of a directory of the project.
func goModule(vendor string, modules []byte, file string) (found *library) {
	longest := ""
	for line := range strings.Lines(string(modules)) {
		words := strings.Fields(line) // # NAME VERSION => REPLACEMENT
		if len(words) < 2 || words[0] != "#" || len(words[1]) <= len(longest) ||
			!strings.HasPrefix(file, vendor+"/"+words[1]+"/") {
			continue
		}
		longest, found = words[1], &library{dir: vendor + "/" + words[1]}
		if i := slices.Index(words, "=>"); i == len(words)-2 { // a replacement with no version
			found = nil
		}
	}
	return found
}

// installedPattern leaves out the NAME.egg-info of a project that is being worked on, which has no version.
var installedPattern = lazyPattern(`^([^-]+)-\d.*\.(dist|egg)-info$`)

// pythonPackages returns nil for one that pip has installed from a directory, since that is the project's own.
func (l *libraries) pythonPackages(dir string) map[string]*library {
	if known, ok := l.python[dir]; ok {
		return known
	}
	packages := map[string]*library{}
	for _, name := range l.tree.Names(dir) {
		match := installedPattern().FindStringSubmatch(name)
		if match == nil {
			continue
		}
		read := func(file string) []byte { return l.tree.Content(path.Join(dir, name, file)) }
		isOwn := bytes.Contains(read("direct_url.json"), []byte("file:")) &&
			!bytes.HasPrefix(read("INSTALLER"), []byte("conda")) // which builds every package from a directory
		tops := append(strings.Fields(string(read("top_level.txt"))), name, strings.ToLower(match[1]))
		record := map[string]string{}
		reader := csv.NewReader(bytes.NewReader(read("RECORD")))
		reader.FieldsPerRecord = 3
		rows, _ := reader.ReadAll() // without them, the package has to show its use for a file
		for _, row := range rows {
			record[path.Join(dir, row[0])] = row[1]
			top, _, _ := strings.Cut(row[0], "/")
			tops = append(tops, top)
		}
		for _, top := range slices.Compact(tops) {
			addPythonPackage(packages, dir, top, record, isOwn)
		}
	}
	l.python[dir] = packages
	return packages
}

// addPythonPackage joins the records of those that share a directory, as all of google's do.
func addPythonPackage(packages map[string]*library, dir, top string, record map[string]string, isOwn bool) {
	found, isKnown := packages[top]
	if isOwn || isKnown && found == nil {
		packages[top] = nil
		return
	}
	if !isKnown {
		found = &library{dir: path.Join(dir, top), record: map[string]string{}}
		packages[top] = found
	}
	for file, hash := range record {
		if strings.HasPrefix(file+"/", found.dir+"/") {
			found.record[file] = hash
		}
	}
}

// hasPublished reports whether a finding is as its library came. inDirectory holds it, and all those beside it.
func (l *libraries) hasPublished(f finding, inDirectory []finding) bool {
	if len(f.library.record) > 0 {
		return f.library.record[f.Path] == "sha256="+base64.RawURLEncoding.EncodeToString(f.sha256[:])
	}
	name, content := strings.ToLower(path.Base(f.Path)), bytes.TrimSpace(l.tree.Content(f.Path))
	isForTests := isOfTests(strings.TrimPrefix(f.Path, f.library.dir))
	switch {
	case len(content) == 0 && !isKeyStore(name): // it is too large to look at
		return false
	case isEnvFile(name) && !f.isKey:
		return holdsOnlyPlainValues(content)
	case IsCodeOrProse(name) && !bytes.HasPrefix(content, []byte("-----")):
		return isForTests || isProse(name) || hasCertificate(content)
	}
	isNamed := func(key finding) bool { return l.isNamedInCode(f.library, key.Path, isForTests) }
	isBuiltInto := func(other finding) bool {
		code := l.tree.Content(other.Path)
		return other.Path != f.Path && isCode(other.Path) && hasCertificate(code) && bytes.Contains(code, content)
	}
	keyFiles := 0
	for _, other := range inDirectory {
		if !IsCodeOrProse(other.Path) {
			keyFiles++
		}
	}
	const collection = 4  // tests read such a directory whole
	if isKeyStore(name) { // which holds the key beside it in another format
		return slices.ContainsFunc(inDirectory, isNamed) || isForTests && keyFiles >= collection
	}
	return isForTests && keyFiles >= collection || isNamed(f) || slices.ContainsFunc(inDirectory, isBuiltInto)
}

// hasCertificate is true of the code in which a server library keeps the identity that it has by default.
func hasCertificate(code []byte) bool { return certificatePattern().Match(code) }

var certificatePattern = lazyPattern(`-----BEGIN CERTIFICATE-----\W*[rn]?\W*n?\W*MII`)

var testsPattern = lazyPattern(`(?i)(^|[/._-])(_*tests?_*|selftest|testing|test_?data|testcerts?|specs?|` +
	`_*fixtures?_*|examples?|samples?|demos?|docs?)([/._-]|$)`)

// isOfTests reports whether a path in a library is that of a test, an example or the manual.
func isOfTests(inLibrary string) bool {
	if !IsCodeOrProse(inLibrary) { // a key that is only called test.key may be anyone's
		inLibrary = path.Dir(inLibrary)
	}
	return testsPattern().MatchString(inLibrary)
}

// isNamedInCode reports whether a line in a library has a file's name as a string. For a file outside its
// tests, the same code must name the directory too, and must be no test, as those use any name for a key.
func (l *libraries) isNamedInCode(in *library, file string, isForTests bool) bool {
	quoted := func(name string) *regexp.Regexp {
		return regexp.MustCompile(`(?m)^[ \t]*([^\s/*#].*)?["'/` + "`]" + regexp.QuoteMeta(name) + "[\"'/`]")
	}
	name, dir := path.Base(file), quoted(path.Base(path.Dir(file)))
	if !isForTests && path.Dir(file) == in.dir {
		return false
	}
	pattern := quoted(name)
	return slices.ContainsFunc(l.tree.Below(in.dir), func(e source.Entry) bool {
		inLibrary := strings.TrimPrefix(e.Path, in.dir)
		if isProse(e.Path) || !isForTests && (!isCode(e.Path) || isOfTests(inLibrary)) {
			return false
		}
		code := l.tree.Content(e.Path)
		return bytes.Contains(code, []byte(name)) && pattern.Match(code) && (isForTests || dir.Match(code))
	})
}
