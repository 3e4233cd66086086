package specs

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// upload is an ArchiveUploadSpec.
type upload struct {
	name, rootDir    string
	include, exclude []string
	at               diag.Position
	used             bool
}

func (r *reader) addUpload(doc *node.Node, at diag.Position) {
	r.warnOfUnknown(doc, at, "apiVersion", "kind", "name", "rootdir", "include", "exclude")
	// Specs that were made on Windows have backslashes.
	slashed := func(n *node.Node) string { return strings.ReplaceAll(node.Text(n), `\`, "/") }
	list := func(name string) (values []string) {
		if n := field(doc, name); node.Text(n) != "" {
			return []string{slashed(n)}
		}
		for _, item := range node.Items(field(doc, name)) {
			values = append(values, slashed(item))
		}
		return values
	}
	u := &upload{name: node.Text(field(doc, "name")), rootDir: slashed(field(doc, "rootdir")), include: list("include"),
		exclude: list("exclude"), at: at}
	first := r.uploads[u.name]
	if first != nil && (first.rootDir != u.rootDir ||
		!slices.Equal(first.include, u.include) || !slices.Equal(first.exclude, u.exclude)) {
		r.problems.Errorf(at, "ArchiveUploadSpec %q is already declared at %s, with other files; rename one", u.name,
			first.at)
	}
	r.uploads[u.name] = u
}

func (r *reader) warnOfUnusedUploads() {
	for _, name := range slices.Sorted(maps.Keys(r.uploads)) {
		if u := r.uploads[name]; !u.used {
			r.problems.Warnf(u.at, "ArchiveUploadSpec %q is skipped, as no Package uses it", name)
		}
	}
}

func (r *reader) attachFiles(pkg *Object) {
	name, isLocal := strings.CutPrefix(node.Text(pkg.Archive(pkg.Role()), "url"), "archive://")
	u := r.uploads[name]
	switch {
	case !isLocal:
	case u == nil:
		pkg.FilesErr = fmt.Errorf("%s uses archive://%s, and no ArchiveUploadSpec has that name; %s", pkg, name,
			r.uploadNames.Suggest(name))
	default:
		var problems diag.List
		u.used = true
		files, err := r.layout(u)
		problems.AddError(u.at, err)
		pkg.Files, pkg.FilesErr = files, problems.Err()
	}
}

// layout follows the CLI: each match goes to the top of the archive under its
// base name, and a single file that is the only match is not zipped at all.
func (r *reader) layout(u *upload) (*source.Spec, error) {
	project := r.project()
	base := r.base(u)
	if path.IsAbs(u.rootDir) {
		return nil, fmt.Errorf("rootdir %s is a path on one machine; make it relative to %s", u.rootDir,
			r.root.Display(project))
	}
	matches, err := r.match(u, base)
	if err != nil {
		return nil, err
	}
	template := source.Part{Exclude: slices.Concat(anchored(u.exclude, u.rootDir), r.opts.Exclude), Allow: r.opts.Allow,
		PatternDir: project, ConfigDir: project, Optional: true}
	if len(matches) == 1 && !matches[0].IsDir {
		template.File = matches[0].Path
		return &source.Spec{Parts: []source.Part{template}, Lone: source.RepackOrPass}, nil
	}
	spec := &source.Spec{}
	var written []string
	for _, glob := range u.include {
		written = append(written, path.Base(glob))
	}
	for _, m := range matches {
		part := template
		if m.Path == project { // its parent may be outside the root
			r.problems.Warnf(u.at, "the files go under %q, the name of this checkout, "+
				"so another checkout would give another archive; include \"*\" instead", filepath.Base(project))
			part.Dir, part.To = project, filepath.Base(project)
			spec.Parts = append(spec.Parts, part)
			continue
		}
		part.Dir = filepath.Dir(m.Path)
		i := slices.IndexFunc(spec.Parts, func(p source.Part) bool { return p.Dir == part.Dir && p.To == "" })
		if i < 0 {
			i, spec.Parts = len(spec.Parts), append(spec.Parts, part)
		}
		spec.Parts[i].Include = append(spec.Parts[i].Include, source.Escape(filepath.Base(m.Path)))
		spec.Parts[i].WrittenInclude = written
	}
	return spec, nil
}

// base returns the directory that an upload's globs start from. The CLI starts above the specs, but looks for a
// rootdir, and first for a lone zip, from where it runs.
func (r *reader) base(u *upload) string {
	workDir := cmp.Or(r.opts.WorkDir, r.project())
	if workDir == r.dir || !git.Within(workDir, r.project()) {
		workDir = r.project()
	}
	exists := func(name string) bool {
		_, _, err := r.root.Fork().Resolve(r.root.Join(workDir, "./"+name))
		return err == nil
	}
	switch {
	case len(u.include) == 1 && r.isZip(r.root.Join(workDir, "./"+u.include[0])):
		return workDir
	case u.rootDir != "" && exists(u.rootDir):
		return r.root.Join(workDir, "./"+u.rootDir)
	}
	return r.root.Join(r.project(), "./"+u.rootDir)
}

func (r *reader) isZip(file string) bool {
	_, info, err := r.root.Fork().Resolve(file)
	return err == nil && !info.IsDir() && (strings.EqualFold(filepath.Ext(file), ".zip") || source.IsJar(file))
}

func (r *reader) match(u *upload, base string) (matches []source.Match, err error) {
	var missing []string
	for _, glob := range u.include {
		// The CLI's globs have neither ** nor braces.
		pattern := regexp.MustCompile(`\*+`).ReplaceAllString(strings.NewReplacer("{", `\{`, "}",
			`\}`).Replace(path.Clean("./"+glob)), "*")
		found, err := r.root.Glob(base, pattern)
		if err == nil && strings.ContainsAny(glob, "*?[") {
			// Or an ignored file would decide whether the archive is a zip.
			found, err = r.root.Unignored(r.project(), found)
		}
		shown := r.root.Display(filepath.Join(base, glob))
		switch {
		case err != nil:
			return nil, err
		case len(found) == 0 && (strings.EqualFold(path.Ext(glob), ".zip") || source.IsJar(glob)):
			return nil, fmt.Errorf("%s does not exist; build it first, or include the files that it is made from",
				shown)
		case len(found) == 0:
			missing = append(missing, shown)
		}
		matches = append(matches, found...)
	}
	switch {
	case len(u.include) == 0:
		return nil, fmt.Errorf("ArchiveUploadSpec %q has no include; list its files", u.name)
	case len(matches) == 0:
		return nil, fmt.Errorf("ArchiveUploadSpec %q is empty, as nothing matches %s; correct its include", u.name,
			text.List(missing))
	case len(missing) > 0:
		r.problems.Warnf(u.at, "nothing matches %s", text.List(missing))
	}
	return matches, nil
}

// anchored turns patterns from a rootdir into patterns from the project.
func anchored(patterns []string, rootDir string) (moved []string) {
	for _, p := range patterns {
		if inner := strings.TrimSuffix(strings.TrimPrefix(p, "!"), "/"); strings.Contains(inner, "/") {
			p = strings.Replace(p, inner, path.Join("/", rootDir, inner), 1)
		}
		moved = append(moved, p)
	}
	return moved
}
