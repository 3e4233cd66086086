// Package specs reads a directory that `fission spec` made, as Fission's CLI
// reads it, and returns plain objects that an API server accepts.
//
// Keys may have any letter case. Unknown fields and kinds are warnings. The
// CLI's own kinds, statuses and empty placeholders are dropped. An archive has
// exactly the layout that the CLI gives it, because entry points depend on it.
package specs

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const deploymentConfigFile = "fission-deployment-config.yaml"

// Options adjust Read.
type Options struct {
	// Exclude and Allow are patterns in gitignore syntax, from the parent of the spec directory.
	Exclude, Allow []string
	// WorkDir, if set, is the absolute directory that Fission's CLI would run in.
	WorkDir string
}

// Object is a Fission object from a spec file.
type Object struct {
	fission.Object
	Position diag.Position
	// Files is set for a Package whose archive is to be made from local files. Its spec has an archive://
	// URL in that place.
	Files *source.Spec
	// FilesErr is set in place of Files if they cannot be found.
	FilesErr error
}

// Unnamed is the Name of specs that have no uid. It does not tell them from those of another project.
const Unnamed = "unnamed-specs"

// Name returns a generator name for the specs in the absolute directory dir.
// Fission's CLI tells projects apart by the uid of their DeploymentConfig, and many share a name.
func Name(root *source.Root, dir string) string {
	data, _ := root.ReadFile(filepath.Join(dir, deploymentConfigFile))
	docs, _ := node.Parse(data)
	for _, doc := range docs {
		if uid := node.Text(field(doc, "uid")); uid != "" {
			hash := fmt.Sprintf("%x", sha256.Sum256([]byte(uid)))
			return fission.HashedName(cmp.Or(text.Label(node.Text(field(doc, "name"))), "specs"),
				hash[:fission.HashLength])
		}
	}
	return Unnamed
}

type reader struct {
	root        *source.Root
	dir         string
	opts        Options
	objects     []Object
	uploads     map[string]*upload
	uploadNames *text.Choices
	problems    diag.Collector
}

// Read returns the objects in the absolute directory dir. The list holds warnings, and errors if there are any.
func Read(root *source.Root, dir string, opts Options) ([]Object, diag.List) {
	r := &reader{root: root, dir: dir, opts: opts, uploads: map[string]*upload{}}
	files, err := r.files()
	r.problems.AddError(diag.Position{}, err)
	values := 0
	for _, file := range files {
		data, err := root.ReadFile(file)
		var docs []*node.Node
		if err == nil {
			docs, err = node.Parse(data)
		}
		r.problems.AddError(diag.Position{File: root.Display(file)}, err)
		for _, doc := range docs {
			values += node.Count(doc)
			if values > node.MaxValues {
				r.problems.Errorf(diag.Position{}, "%s holds more than %d values; split the project", root.Display(dir),
					node.MaxValues)
				return nil, r.problems.List()
			}
			r.document(doc, diag.Position{File: root.Display(file), Line: doc.Line})
		}
	}
	if r.problems.Err() == nil && len(r.objects) == 0 {
		r.problems.Errorf(diag.Position{}, "%s holds no Fission objects; `fission function create --spec` writes them",
			root.Display(dir))
	}
	r.uploadNames = text.NewChoices(slices.Collect(maps.Keys(r.uploads)))
	for i := range r.objects {
		if r.objects[i].Kind() == fission.Package {
			r.attachFiles(&r.objects[i])
		}
	}
	r.warnOfUnusedUploads()
	return r.objects, r.problems.List()
}

func (r *reader) files() (files []string, err error) {
	if _, _, err := r.root.Resolve(r.dir); err != nil {
		return nil, err
	}
	ignored, err := r.specIgnore()
	if err != nil {
		return nil, err
	}
	matches, err := r.root.Glob(r.dir, "**/*.{yaml,yml}")
	for _, m := range matches {
		rel, _ := filepath.Rel(filepath.Dir(r.dir), m.Path) // both are absolute
		if !m.IsDir && !ignored.Match(filepath.ToSlash(rel)) && !r.isSomethingElse(m.Path) {
			files = append(files, m.Path)
		}
	}
	return files, err
}

// isSomethingElse is for specs at the top of a repository, among its source, its workflows and our own files.
func (r *reader) isSomethingElse(file string) bool {
	if r.project() != r.dir {
		return false
	}
	data, err := r.root.Fork().ReadFile(file)
	data = text.ToUTF8(data)
	isSpec := regexp.MustCompile(`(?i)\bapiVersion"?: *["']?fission\.io/|` +
		`\bkind"?: *["']?(ArchiveUploadSpec|Function|Package)\b`)
	return err == nil && (!isSpec.Match(data) || bytes.HasPrefix(data, []byte(source.GeneratedHeader)))
}

// specIgnore returns a matcher for paths from the parent of the spec directory.
func (r *reader) specIgnore() (*gitignore.Matcher, error) {
	matcher := gitignore.New("")
	patterns, warnings, err := r.root.ReadPatterns(filepath.Join(r.dir, ".specignore"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, warning := range warnings {
		r.problems.Warnf(diag.Position{}, "%s", warning)
	}
	for line := range strings.Lines(patterns) {
		matcher.AddPatterns([]byte(line), filepath.Base(r.dir))
		// The CLI matches whole paths, so for it specs/old.yaml and dev/env.yaml match at any depth.
		pattern, negated := strings.CutPrefix(line, "!")
		if strings.Index(pattern, "/") > 0 && line[0] != '#' {
			matcher.AddPatterns([]byte(map[bool]string{true: "!"}[negated]+"**/"+pattern), "")
		}
	}
	return matcher, nil
}

// field returns the value of a key in any letter case.
func field(n *node.Node, name string) *node.Node {
	for key := range node.Entries(n) {
		if strings.EqualFold(key.Value, name) {
			return node.Get(n, key.Value)
		}
	}
	return nil
}

func (r *reader) warnOfUnknown(n *node.Node, at diag.Position, known ...string) {
	for key := range node.Entries(n) {
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, key.Value) }) {
			r.problems.Warnf(diag.Position{File: at.File, Line: key.Line}, "the unknown field %q is ignored; %s",
				key.Value, text.Suggest(key.Value, known))
		}
	}
}

// warnOfOctal leaves the value as Fission's CLI reads it.
func (r *reader) warnOfOctal(n *node.Node, key string, at diag.Position) {
	for key, value := range node.Entries(n) {
		r.warnOfOctal(value, key.Value, at)
	}
	for _, item := range node.Items(n) {
		r.warnOfOctal(item, key, at)
	}
	octal, decimal, isAmbiguous := node.Octal(n)
	if isAmbiguous && !strings.HasSuffix(strings.ToLower(key), "mode") {
		r.problems.Warnf(diag.Position{File: at.File, Line: n.Line}, "%s is read as octal; write %d or %d", n.Value,
			decimal, octal)
	}
}

// project returns the directory that Fission's CLI is run in: the one above the specs, unless they are at the top.
func (r *reader) project() string {
	if _, _, err := r.root.Resolve(filepath.Dir(r.dir)); err != nil {
		return r.dir
	}
	return filepath.Dir(r.dir)
}

func (r *reader) document(doc *node.Node, at diag.Position) {
	kind := fission.Kind(node.Text(field(doc, "kind")))
	switch {
	case kind == "DeploymentConfig", strings.HasPrefix(node.Text(doc, "apiVersion"), "fission-krm.dev/"):
	case kind == "ArchiveUploadSpec":
		r.addUpload(doc, at)
	case slices.Contains(fission.Kinds(), kind) && kind != fission.CanaryConfig:
		r.addObject(kind, doc, at)
	default:
		r.problems.Warnf(at,
			"the kind %q is skipped, as `fission spec apply` skips it; to deploy it, list it in a kustomization", kind)
	}
}

func (r *reader) addObject(kind fission.Kind, doc *node.Node, at diag.Position) {
	r.warnOfUnknown(doc, at, "apiVersion", "kind", "metadata", "spec", "status")
	written, spec := field(doc, "metadata"), field(doc, "spec")
	name := node.Text(field(written, "name"))
	if name == "" || !node.IsMap(spec) {
		r.problems.Errorf(at, "this %s needs metadata.name and spec", kind)
		return
	}
	metadata := node.Map(node.S("name", name), node.S("namespace", node.Text(field(written, "namespace"))))
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range node.Entries(field(written, section)) {
			node.SetText(metadata, node.Text(value), section, key.Value)
		}
	}
	r.warnOfOctal(spec, "", at)
	for _, m := range fission.Normalize(kind, spec) {
		r.problems.Warnf(diag.Position{File: at.File, Line: m.Line, Field: m.Field()}, "ignored: %s", m.Message)
	}
	o := fission.Object{Node: node.Map(node.S("apiVersion", fission.APIVersion), node.S("kind", string(kind)),
		node.F("metadata", metadata), node.F("spec", node.Bare(spec)))}
	if o.Namespace() == "" {
		// The CLI writes "default" into references where none was chosen. Any other is meant, and is validated.
		o.SetNamespace("", func(nested string) bool { return nested == "default" })
	}
	r.dropPlaceholders(o, node.Text(field(field(doc, "status"), "buildstatus")), at)
	r.objects = append(r.objects, Object{Object: o, Position: at})
}

// dropPlaceholders removes what the CLI writes for fields that are not set, where a server would
// refuse it or act on it.
func (r *reader) dropPlaceholders(o fission.Object, buildStatus string, at diag.Position) {
	spec := o.Spec()
	node.DeleteIfEmpty(spec, "resources")
	node.DeleteIfEmpty(spec, "builder")
	node.Delete(spec, "package", "packageref", "resourceversion")
	for _, path := range [][]string{{"environment", "name"}, {"package", "packageref", "name"}} {
		if node.Text(spec, path...) == "" {
			node.Delete(spec, path...)
			if holder := node.Get(spec, path[:len(path)-1]...); o.Namespace() == "" && node.IsMap(holder) {
				node.SetText(holder, "", "namespace") // which names nothing
			}
		}
	}
	if executor := node.Get(spec, fission.StrategyPath("ExecutorType")...); executor != nil {
		executor.Value = strings.ToLower(executor.Value)
	}
	if o.Kind() == fission.HTTPTrigger {
		node.Default(spec, node.String(""), "relativeurl")
	}
	if o.Kind() != fission.Package {
		return
	}
	for _, role := range []fission.Role{fission.Source, fission.Deployment} {
		if o.Archive(role) == nil { // applied, an empty deployment would wipe the built one
			node.Delete(spec, string(role))
		}
		node.DeleteIfEmpty(spec, string(role), "checksum")
	}
	switch {
	case o.Archive(fission.Source) == nil || o.Archive(fission.Deployment) == nil:
	case strings.Contains(node.Text(o.Archive(fission.Deployment), "url"), "/v1/archive"):
		// The output of an earlier build.
		node.Delete(spec, string(fission.Deployment))
	case buildStatus == "pending":
		r.problems.Warnf(at,
			"%s is pending, so Fission builds its source, and its deployment is left out; remove one of the two", o)
		node.Delete(spec, string(fission.Deployment))
	default:
		r.problems.Warnf(at, "%s has a deployment, so Fission never builds its source, which is left out", o)
		node.Delete(spec, string(fission.Source))
	}
}
