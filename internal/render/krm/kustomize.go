package krm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/fn/framework"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	// kustomizeID is on every item that kustomize hands to a transformer.
	kustomizeID = "kustomize.config.k8s.io/id"
)

const mountAdvice = "nothing is mounted at /src, so the container cannot see the source. " +
	`Add the mount to the config's annotation:
    config.kubernetes.io/function: |
      container:
        image: fission-krm:dev
        mounts:
        - {type: bind, src: ., dst: /src}`

func processKustomize(
	ctx context.Context, list *framework.ResourceList, top string, notes *diag.List,
) ([]*yaml.RNode, error) {
	if list.FunctionConfig.IsNilOrEmpty() {
		return nil, errors.New("the ResourceList has no functionConfig; pass the " + config.Kind +
			" as the function's config")
	}
	root, err := source.NewRoot(".")
	if err != nil {
		return nil, err
	}
	if len(list.Items) > 0 { // as from kustomize
		if err := kustomization.CheckInputs(root.Fork(), root.Base()); err != nil {
			return nil, err
		}
	}
	doc, here := list.FunctionConfig.YNode(), locate(root, top)
	if config.IsRolloutTransformer(doc) {
		result, err := here.fold(ctx, doc, fission.View(list.Items))
		if err != nil {
			return nil, err
		}
		*notes = result.notes
		return fission.RNodes(result.objects), nil
	}
	// A generator gets its own config as its one item. Echoed, that would collide with another base's.
	items := slices.DeleteFunc(slices.Clone(list.Items), func(item *yaml.RNode) bool {
		return sameConfig(item.YNode(), doc) && fission.Object{Node: item.YNode()}.Annotation(kustomizeID) == ""
	})
	var result *pipeline.Result
	g, err := OpenInKustomization(root, root.Base(), doc)
	if err == nil {
		result, err = Kustomize(ctx, g, items)
	}
	if err == nil {
		err = here.checkMountPaths(ctx, result)
	}
	if err == nil && len(list.Items) > len(items) { // as a generator
		err = cmp.Or(here.checkIsFolded(g), here.checkLaterChanges(ctx, doc))
	}
	if err != nil {
		if nothingMounted() && root.Missed() {
			err = withAdvice(err, mountAdvice)
		}
		return nil, err
	}
	*notes = slices.Concat(result.Diagnostics, hintAtWeights(result, len(items) > 0))
	if len(list.Items) > len(items) {
		notes.Add(here.hintAtRollouts(g)...)
	}
	if len(list.Items) == 0 { // not kustomize, which always sends an item, and which would clear away our notes to it
		return withoutKustomizeNotes(result.Objects), nil
	}
	return result.Objects, nil
}

// hintAtWeights is for a generator, which cannot know whether kustomize will go on to rename its Functions.
func hintAtWeights(result *pipeline.Result, isTransformer bool) (hints diag.List) {
	if !isTransformer && slices.ContainsFunc(fission.View(result.Objects), func(o fission.Object) bool {
		return o.Annotation(fission.AnnotationCanary) != ""
	}) {
		hints.Warnf(diag.Position{}, "a canary is under way, and kustomize cannot rename the Functions in its "+
			"weights; if a kustomization has namePrefix or nameSuffix, list a config with `spec: {}` under its "+
			"`transformers:`, or build with `fission-krm render`")
	}
	return hints
}

func sameConfig(a, b *yaml.Node) bool {
	x, y := fission.Object{Node: a}, fission.Object{Node: b}
	return config.Is(a) && config.Is(b) && x.Name() == y.Name() && x.Namespace() == y.Namespace()
}

// OpenInKustomization returns the generator for a config that the kustomization in dir lists.
func OpenInKustomization(root *source.Root, dir string, doc *yaml.Node) (*pipeline.Generator, error) {
	origin := config.Origin{Dir: dir}
	// kustomize does not say where the config is, and has respelt it on the way:
	// a date has become a string by now. The file has the lines and the truth.
	probe := root.Fork() // what it fails to find is no fault of the config's
	for _, entry := range kustomization.Plugins(probe, dir) {
		p := root.Join(dir, entry)
		if written := findConfig(probe, p, doc); written != nil {
			doc, origin.File, origin.HasLines = written, root.Display(p), true
			break
		}
	}
	c, err := config.Decode(root, doc, origin)
	return &pipeline.Generator{Config: c, Root: root}, err
}

// findConfig returns the document in the file at p that holds the same config as doc, or nil.
func findConfig(root *source.Root, p string, doc *yaml.Node) *yaml.Node {
	data, err := root.ReadFile(p)
	if err != nil {
		return nil
	}
	docs, _ := node.Parse(data)
	doc = node.Clone(doc)
	if node.Flatten(doc) != nil {
		return nil
	}
	for _, written := range docs {
		if sameConfig(written, doc) && specOf(written) == specOf(doc) {
			return written
		}
	}
	return nil
}

// specOf returns a config's spec, for comparing. In {A: , B: b}, kustomize turns the null into "".
func specOf(doc *yaml.Node) string {
	var blank func(n *yaml.Node)
	blank = func(n *yaml.Node) {
		if n.Kind == yaml.ScalarNode && n.Value == "" {
			n.Tag = yaml.NodeTagNull
		}
		for _, child := range n.Content {
			blank(child)
		}
	}
	doc = node.Clone(doc)
	blank(doc)
	return node.Canonical(node.Get(doc, "spec"))
}

// Kustomize runs g within a kustomize build: as a generator if there are no
// items, and otherwise as a transformer.
func Kustomize(ctx context.Context, g *pipeline.Generator, items []*yaml.RNode) (*pipeline.Result, error) {
	before := map[fission.Object]fission.ID{}
	marked := false
	for _, o := range fission.View(items) {
		before[o] = o.ID()
		marked = marked || isMarker(o) && o.Annotation(fission.AnnotationName) == g.Config.Metadata.Name
	}
	g.ReuseInput = true
	standIns := slices.DeleteFunc(slices.Clone(items), func(item *yaml.RNode) bool { return !isStandIn(item) })
	if len(standIns) > 0 && g.OverlayName() != "" {
		return nil, fmt.Errorf("the overlay %s cannot reach the functions that are in FissionRollouts by now; "+
			"apply it before they go there", g.OverlayName())
	}
	result, err := g.Run(ctx, slices.DeleteFunc(slices.Clone(items), isStandIn))
	if err != nil {
		return nil, err
	}
	result.Objects = append(result.Objects, standIns...)
	if len(result.Packages) > 0 {
		if err := CheckEmbedded(ctx, g); err != nil {
			return nil, err
		}
	}
	for _, o := range fission.View(result.Objects) {
		old, wasInput := before[o]
		switch {
		case wasInput && old != o.ID():
			kustomization.AddPreviousID(o, old.Name, old.Namespace)
		case !wasInput && o.Name() != o.LogicalName() && !o.IsEnvironmentCopy() && o.IsFission():
			kustomization.AddPreviousID(o, o.LogicalName(), o.Namespace())
		}
	}
	if !marked {
		result.Objects = append(result.Objects, yaml.NewRNode(marker(g, fission.View(items)).Node))
	}
	return result, nil
}

// marker returns an object that proves to a kustomization that the function
// ran. Without --enable-exec, kustomize skips it without a word, and a patch on
// the marker turns that into an error. kustomize drops it from the output.
func marker(g *pipeline.Generator, items []fission.Object) fission.Object {
	o := fission.Object{Node: node.Map(
		node.S("apiVersion", fission.OurAPIVersion),
		node.S("kind", kustomization.MarkerKind),
		node.F("metadata", node.Map(node.S("name", g.Config.Metadata.Name), node.S("namespace", g.Namespace()))),
	)}
	o.SetAnnotation(kustomization.LocalConfig, "true")
	o.SetAnnotation(fission.AnnotationName, o.Name())
	kustomization.AddPreviousID(o, o.Name(), "") // so that the patch needs no namespace
	if len(items) > 0 {
		// A transformer comes after its level's namespace and prefix, which would tell two overlays' markers apart.
		sum := sha256.New()
		for _, item := range items {
			fmt.Fprintln(sum, item.Namespace(), item.Name())
		}
		node.SetText(o.Node, fmt.Sprintf("%s-%.5x", o.Name(), sum.Sum(nil)), "metadata", "name")
	}
	return o
}

func isStandIn(item *yaml.RNode) bool { return fold.IsStandIn(fission.Object{Node: item.YNode()}) }

func isMarker(o fission.Object) bool {
	return o.Kind() == kustomization.MarkerKind+"."+fission.OurGroup
}

func withoutKustomizeNotes(objects []*yaml.RNode) []*yaml.RNode {
	views := slices.DeleteFunc(fission.View(objects), func(o fission.Object) bool {
		return o.Annotation(kustomization.LocalConfig) != "" && (isMarker(o) || o.Generator() != "")
	})
	for _, o := range views {
		for _, key := range kustomization.PreviousID() {
			o.SetAnnotation(key, "")
		}
	}
	return fission.RNodes(views)
}
