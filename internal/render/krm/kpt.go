package krm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kptdev/krm-functions-sdk/go/fn"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// packagePath is the absolute directory, on the host, of the package that an item is in.
const packagePath = "internal.config.kubernetes.io/package-path"

func runKpt(ctx context.Context, input []byte) ([]byte, error) {
	return fn.Run(kptProcessor(ctx), input)
}

func kptProcessor(ctx context.Context) fn.ResourceListProcessorFunc {
	return func(list *fn.ResourceList) (bool, error) {
		// The run works on copies, so that a failure hands the package back untouched.
		p := &kptPackage{items: fission.View(list.Items.CopyToResourceNodes())}
		result, err := p.render(ctx, fission.Object{Node: list.FunctionConfig.CopyToResourceNode().YNode()})
		if err != nil {
			list.Results = append(list.Results, kptResults(asList(err))...)
			return false, err
		}
		list.Items = nil
		for _, o := range result.Objects {
			list.Items = append(list.Items, fn.MoveToKubeObject(o))
		}
		list.Results = append(list.Results, kptResults(result.Diagnostics)...)
		return true, nil
	}
}

func kptResults(list diag.List) (results fn.Results) {
	for _, r := range frameworkResults(list) {
		result := &fn.Result{Message: r.Message, Severity: fn.Severity(r.Severity), Tags: r.Tags}
		if r.Field != nil {
			result.Field = &fn.Field{Path: r.Field.Path}
		}
		if r.File != nil {
			result.File = &fn.File{Path: r.File.Path}
		}
		results = append(results, result)
	}
	return results
}

// kptPackage is one run over the files of a package.
type kptPackage struct {
	items   []fission.Object
	config  fission.Object
	options pipeline.Options
}

func (p *kptPackage) render(ctx context.Context, functionConfig fission.Object) (*pipeline.Result, error) {
	if config.IsRolloutTransformer(functionConfig.Node) {
		return foldInKpt(functionConfig, p.items)
	}
	if err := p.configure(functionConfig); err != nil {
		return nil, err
	}
	root, origin, embedded, err := p.sources()
	if err != nil {
		return nil, err
	}
	result, err := p.run(ctx, root, origin, embedded)
	if err != nil && root.Missed() && !origin.HasLines {
		err = withAdvice(err, "the package's files are out of reach: kpt cannot mount them into a container, "+
			"so run `fission-krm embed` first and after each edit; and run `kpt fn eval` from the package's directory")
	}
	if err == nil && origin.File != "" && !origin.HasLines && !embedded && !source.InContainer() &&
		len(result.Packages) > 0 {
		return nil, fmt.Errorf("%s is not below the working directory, where sources are read, so other code could "+
			"ship; run `kpt fn eval` from the package's directory", origin.File)
	}
	return result, err
}

// configure finds the config. With `kpt fn eval -- overlay=prod`, or configMap
// in a Kptfile, the function's own config is a ConfigMap, and ours is among the items.
func (p *kptPackage) configure(functionConfig fission.Object) error {
	isOptions := functionConfig.Kind() == fission.ConfigMap || functionConfig.Kind() == ""
	name := ""
	for key, value := range node.Entries(functionConfig.Node, "data") {
		if value.Value == "" {
			return fmt.Errorf("the option %s is empty, as from a variable that is not set; give it a value, "+
				"or leave it out", key.Value)
		}
		switch key.Value {
		case "name":
			name = value.Value
		case "overlay":
			p.options.Overlay = value.Value
		case "preview":
			p.options.Preview = value.Value
		case "namespace":
			p.options.Namespace = value.Value
		default:
			return fmt.Errorf("unknown option %q; %s", key.Value,
				text.Suggest(key.Value, []string{"name", "namespace", "overlay", "preview"}))
		}
	}
	found := slices.DeleteFunc(slices.Clone(p.items), func(o fission.Object) bool {
		if isOptions {
			return !config.Is(o.Node) || name != "" && o.Name() != name
		}
		return !sameConfig(o.Node, functionConfig.Node)
	})
	switch {
	case isOptions && len(found) != 1:
		return fmt.Errorf("the package has %s to choose from; "+
			"pass one as the function's config, or choose with name=NAME", text.Count(len(found), config.Kind))
	case isOptions:
		p.config = found[0]
	default:
		p.config = functionConfig
		if pathOf(functionConfig) == "" && len(found) == 1 { // kpt fn eval
			p.config.SetAnnotation(kioutil.PathAnnotation, pathOf(found[0]))
		}
	}
	return nil
}

// sources returns where to read from: the package on disk if it is within reach, else its embedded copy.
func (p *kptPackage) sources() (root *source.Root, origin config.Origin, embedded bool, err error) {
	origin.File = filepath.ToSlash(pathOf(p.config))
	dir := "."
	for _, candidate := range []string{".", p.config.Annotation(packagePath)} {
		if info, err := os.Stat(filepath.Join(candidate, origin.File)); candidate != "" && err == nil && !info.IsDir() {
			dir, origin.HasLines = candidate, true
		}
	}
	i := slices.IndexFunc(p.items, p.isEmbeddedCopy)
	if i >= 0 && !origin.HasLines {
		snapshot, err := decodeEmbedded(p.items[i].Node)
		if err != nil {
			return nil, origin, false, fmt.Errorf("%s: %w", pathOf(p.items[i]), err)
		}
		root = source.NewMemoryRoot(snapshot)
		origin.Dir = root.Base()
		return root, origin, true, nil
	}
	if root, err = source.NewRoot(dir); err != nil {
		return nil, origin, false, err
	}
	origin.Dir = filepath.Join(root.Base(), filepath.FromSlash(path.Dir(origin.File)))
	return root, origin, false, nil
}

func (p *kptPackage) isEmbeddedCopy(o fission.Object) bool {
	return o.Kind() == embeddedKind+"."+fission.OurGroup && o.Name() == p.config.Name() && p.isBesideConfig(o)
}

func (p *kptPackage) isBesideConfig(o fission.Object) bool {
	return p.inSamePackage(o) && path.Dir(filepath.ToSlash(pathOf(o))) == path.Dir(filepath.ToSlash(pathOf(p.config)))
}

func (p *kptPackage) inSamePackage(o fission.Object) bool {
	own, other := p.config.Annotation(packagePath), o.Annotation(packagePath)
	return own == "" || other == "" || own == other
}

func (p *kptPackage) run(
	ctx context.Context, root *source.Root, origin config.Origin, embedded bool,
) (*pipeline.Result, error) {
	doc := p.config.Node
	if written := findConfig(root.Fork(), filepath.Join(origin.Dir, path.Base(origin.File)), doc); written != nil {
		doc = written
	} else {
		origin.HasLines = false // an earlier function has changed it
	}
	c, err := config.Decode(root, doc, origin)
	if err != nil {
		return nil, err
	}
	g := &pipeline.Generator{Config: c, Root: root, Options: p.options, Locate: func(o fission.Object) diag.Position {
		return diag.Position{File: filepath.ToSlash(pathOf(o))}
	}}
	input := slices.DeleteFunc(slices.Clone(p.items), func(o fission.Object) bool {
		return o.Generator() == c.Metadata.Name && p.inSamePackage(o) && p.isEarlierOutput(o, g.Namespace())
	})
	result, err := g.Run(ctx, fission.RNodes(input))
	if !embedded && err == nil {
		err = errors.Join(CheckEmbedded(ctx, g), p.checkNotArchived(root, input, result.Packages))
	}
	if err != nil {
		return nil, err
	}
	p.assignFiles(fission.View(result.Objects), input)
	return result, nil
}

// checkNotArchived refuses an archive that holds a manifest which this run may rewrite, since each run
// would then change it.
func (p *kptPackage) checkNotArchived(root *source.Root, input []fission.Object, packages []model.Package) error {
	manifests := map[[sha256.Size]byte]string{}
	for _, o := range input {
		if !o.IsFission() || o.Generator() != "" || !p.inSamePackage(o) {
			continue
		}
		if data, err := root.ReadFile(filepath.Join(root.Base(), pathOf(o))); err == nil {
			manifests[sha256.Sum256(data)] = filepath.ToSlash(pathOf(o))
		}
	}
	var problems diag.List
	for _, pkg := range packages {
		for _, f := range pkg.Files {
			if file, ok := manifests[f.SHA256]; ok {
				problems.Errorf(diag.Position{File: file}, "this manifest is in the archive of Package %s, "+
					"and each render rewrites it, so each would rebuild; exclude it", pkg.Name)
			}
		}
	}
	return problems.Err()
}

// isEarlierOutput reports whether an object with our annotations is to be replaced. A copy that the user has
// renamed is theirs, so it loses the annotations.
func (p *kptPackage) isEarlierOutput(o fission.Object, namespace string) bool {
	dir, file := path.Split(filepath.ToSlash(pathOf(o)))
	inOurDir := path.Clean(dir) == p.outputDir(o.Generator())
	switch {
	case inOurDir && file == FileName(o):
		return true
	case o.Name() == o.BaseName(o.Annotation(fission.AnnotationHash))+o.Annotation(fission.AnnotationSuffix):
		return inOurDir || o.Namespace() == namespace
	}
	for _, key := range []string{
		fission.AnnotationGenerator, fission.AnnotationName, fission.AnnotationHash, fission.AnnotationContentHash,
		fission.AnnotationSuffix, preview.Annotation,
	} {
		o.SetAnnotation(key, "")
	}
	o.SetLabel(fission.AnnotationName, "")
	return false
}

func (p *kptPackage) outputDir(generator string) string {
	return path.Join(path.Dir(filepath.ToSlash(pathOf(p.config))), "generated", generator)
}

// assignFiles gives new objects a file by their logical name, so that an edit shows as a change to one file.
func (p *kptPackage) assignFiles(objects, input []fission.Object) {
	wasInput := map[fission.Object]bool{}
	count := map[string]int{}
	for _, o := range input {
		wasInput[o] = true
	}
	for _, o := range objects {
		if wasInput[o] {
			count[filepath.ToSlash(pathOf(o))]++
			continue
		}
		file := path.Join(p.outputDir(o.Generator()), FileName(o))
		setFile(o, file, count[file])
		count[file]++
	}
}

func setFile(o fission.Object, file string, index int) {
	o.SetAnnotation(kioutil.PathAnnotation, file)
	o.SetAnnotation(legacyPath, file)
	o.SetAnnotation(kioutil.IndexAnnotation, strconv.Itoa(index))
	o.SetAnnotation("config.kubernetes.io/index", strconv.Itoa(index))
}

// FileName returns the name of the file that holds an object in rendered output.
func FileName(o fission.Object) string {
	safe := func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}
	name := strings.Map(safe, strings.ToLower(node.Text(o.Node, "kind")+"_"+cmp.Or(o.LogicalName(), "unnamed")))
	return name[:min(len(name), 200)] + ".yaml"
}
