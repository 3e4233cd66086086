package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/generate"
	"github.com/fission-krm/fission-krm/pkg/krm"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// build is one kustomize build in process.
//
// kustomize's library can run a function only by starting a program, and then
// would start any. So plugins stay off, and kustomize reads each kustomization
// through view, which hands it one that needs no plugin: our generator's output
// is listed as a resource, and where our transformer is listed, the build up to
// that point is run and transformed first.
type build struct {
	ctx    context.Context
	result *Result
	root   *source.Root
	opts   generate.Options
	view   *view
	// configurations holds every such file met so far, since a level that we replace hides those below it.
	configurations [][]byte
	hasVars        bool
	// stash keeps literals out of kustomize, which encodes each object many times.
	stash node.Stash
}

func (r *Result) kustomize(ctx context.Context, root *source.Root, opts generate.Options) error {
	b := &build{ctx: ctx, result: r, root: root, opts: opts}
	b.view = newView(root, b.rewrite)
	objects, err := b.run(root.Base(), krusty.ReorderOptionUnspecified)
	if err != nil {
		return err
	}
	for _, o := range objects {
		b.stash.Refill(o.Node)
	}
	r.Objects = objects
	// The component is built in, so the hint to add it does not apply.
	r.Diagnostics = slices.DeleteFunc(r.Diagnostics, func(d diag.Diagnostic) bool {
		return d.Severity == diag.Info && strings.Contains(d.Message, "fission-krm component")
	})
	return nil
}

func (b *build) run(dir string, order krusty.ReorderOption) (objects []fission.Object, err error) {
	defer func() { // kustomize panics on some malformed objects
		if p := recover(); p != nil {
			err = fmt.Errorf("kustomize failed on %s: %v; check its resources and patches", b.root.Display(dir), p)
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = order
	resources, err := krusty.MakeKustomizer(options).Run(b.view, dir)
	if err := cmp.Or(b.ctx.Err(), b.view.err); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), b.root.Base()+string(filepath.Separator), ""))
	}
	for _, r := range resources.Resources() {
		objects = append(objects, fission.Object{Node: r.YNode()})
	}
	return objects, nil
}

func kustomizeFormat(doc *yaml.Node) ([]byte, error) {
	return (&resource.Resource{RNode: *yaml.NewRNode(doc)}).AsYAML()
}

// rewrite returns what kustomize gets to see in place of the kustomization k in dir.
func (b *build) rewrite(dir string, k *types.Kustomization) (*types.Kustomization, error) {
	if err := b.refuseRemote(dir, k); err != nil {
		return nil, err
	}
	if dir == b.root.Base() && b.opts.Namespace != "" {
		k.Namespace = b.opts.Namespace
	}
	if slices.Contains(k.BuildMetadata, types.ManagedByLabelOption) {
		return nil, fmt.Errorf("%s: managedByLabel changes with each version of kustomize, and a changed label freezes a running Function; set the label under `labels:`", b.root.Display(dir))
	}
	b.view.protectData(dir, k)
	b.hasVars = b.hasVars || len(k.Vars) > 0 //nolint:staticcheck // Deprecated, but still in use.
	for _, name := range k.Configurations {
		if data, err := b.view.ReadFile(filepath.Join(dir, name)); err == nil { // else kustomize reports it
			b.configurations = append(b.configurations, data)
		}
	}
	k.Configurations = append(k.Configurations, b.view.add(dir, fission.KustomizeConfig()))

	generators, err := b.plugins(dir, k.Generators)
	if err != nil {
		return nil, err
	}
	k.Generators = nil
	for _, plugin := range generators {
		if plugin.builtin != "" {
			k.Generators = append(k.Generators, plugin.builtin)
			continue
		}
		output, err := b.runFunction(dir, plugin.ours, nil)
		if err != nil {
			return nil, err
		}
		k.Resources = append(k.Resources, output)
	}
	if _, err := b.plugins(dir, k.Validators); err != nil {
		return nil, err
	}
	if k, err = b.rewriteTransformers(dir, k); err == nil && dir == b.root.Base() && b.opts.HostNamespace != "" {
		// kustomize links objects only within a namespace, so those that name none get the host's before it does.
		k.Transformers = append(k.Transformers, fmt.Sprintf("apiVersion: builtin\nkind: NamespaceTransformer\nmetadata: {name: fission-krm-host, namespace: %q}\nunsetOnly: true\nsetRoleBindingSubjects: none\n", b.opts.HostNamespace))
	}
	return k, err
}

func (b *build) rewriteTransformers(dir string, k *types.Kustomization) (*types.Kustomization, error) {
	transformers, err := b.plugins(dir, k.Transformers)
	if err != nil {
		return nil, err
	}
	validators := k.Validators
	k.Transformers, k.Validators = nil, nil
	for _, plugin := range transformers {
		if plugin.builtin != "" {
			k.Transformers = append(k.Transformers, plugin.builtin)
			continue
		}
		if k.Kind == types.ComponentKind {
			return nil, fmt.Errorf("%s: `render` cannot run a %s as a Component's transformer; list it in the kustomization that uses the Component", b.root.Display(dir), config.Kind)
		}
		input, err := b.unfinished(dir, *k)
		if err != nil {
			return nil, err
		}
		if b.hasVars {
			return nil, fmt.Errorf("%s: `render` cannot run a %s as a transformer over `vars`; `kustomize edit fix --vars` turns them into replacements", b.root.Display(dir), config.Kind)
		}
		output, err := b.runFunction(dir, plugin.ours, fission.RNodes(input))
		if err != nil {
			return nil, err
		}
		k = &types.Kustomization{TypeMeta: k.TypeMeta, Resources: []string{output}, SortOptions: k.SortOptions, BuildMetadata: k.BuildMetadata, OpenAPI: k.OpenAPI, Crds: k.Crds}
		for _, data := range append(slices.Clone(b.configurations), fission.KustomizeConfig()) {
			k.Configurations = append(k.Configurations, b.view.add(dir, data))
		}
	}
	k.Validators = validators
	return k, nil
}

// runFunction runs one of our configs, and returns the name of a file that holds the output.
func (b *build) runFunction(dir string, doc *yaml.Node, items []*yaml.RNode) (string, error) {
	g, err := krm.OpenInKustomization(b.root.Fork(), dir, doc)
	if err != nil {
		return "", err
	}
	b.result.configure(g, b.opts)
	if b.opts.HostNamespace != "" {
		g.HostNamespace = undecided
	}
	result, err := krm.Kustomize(b.ctx, g, items)
	if problems, ok := errors.AsType[diag.List](err); ok {
		nameHost(problems, b.opts.HostNamespace)
	}
	if err != nil {
		return "", err
	}
	g.HostNamespace = b.opts.HostNamespace
	leaveUndecided(result, b.opts.HostNamespace)
	b.result.collect(result)
	docs := make([]*yaml.Node, len(result.Objects))
	for i, o := range fission.View(result.Objects) {
		if docs[i] = o.Node; o.Kind() == fission.Package {
			b.stash.Take(o.Node)
		}
	}
	data, err := node.Encode(docs...)
	return b.view.add(dir, data), err
}

// undecided stands for the host's namespace while a generator runs.
const undecided = "fission-krm-host-namespace"

// leaveUndecided takes the host's namespace off new objects, until the
// build ends, so that a patch that names no namespace finds them.
func leaveUndecided(result *generate.Result, host string) {
	for _, o := range fission.View(result.Objects) {
		if o.Namespace() == undecided {
			o.Move("")
			node.Delete(o.Node, "metadata", "namespace")
			o.SetAnnotation(kustomization.PreviousNamespaces, strings.ReplaceAll(o.Annotation(kustomization.PreviousNamespaces), undecided, "default"))
		}
	}
	for i := range result.Packages {
		if p := &result.Packages[i]; p.Namespace == undecided {
			p.Namespace = host
		}
	}
	nameHost(result.Diagnostics, host)
}

func nameHost(problems diag.List, host string) {
	for i := range problems {
		problems[i].Message = strings.ReplaceAll(problems[i].Message, undecided, host)
	}
}

// savedMetadata is where unfinished keeps each object's metadata while the build ends.
const savedMetadata = "fissionKrmSavedMetadata"

// unfinished builds k in dir, and returns the objects as a transformer at its
// end would get them. The library offers only a whole build, which goes on to
// hash names, fix references and drop its notes. So the last transformers save
// the notes, and replace them with some that make those steps do nothing.
func (b *build) unfinished(dir string, k types.Kustomization) ([]fission.Object, error) {
	const builtin = "apiVersion: builtin\nmetadata: {name: fission-krm-%s}\nkind: %s\n"
	k.SortOptions = nil
	k.Transformers = append(slices.Clone(k.Transformers),
		fmt.Sprintf(builtin+"target: {name: '.*'}\npatch: '[{\"op\": \"copy\", \"from\": \"/metadata\", \"path\": \"/%s\"}]'\n", "save", "PatchTransformer", savedMetadata),
		fmt.Sprintf(builtin+"fieldSpecs: [{path: metadata/annotations, create: true}]\nannotations: {%s: '-', %s: '-', %s: '-', %s: '-', %s: 'false'}\n", "mask", "AnnotationsTransformer",
			kustomization.PreviousNames, kustomization.PreviousNamespaces, kustomization.PreviousKinds, kustomization.NeedsHash, kustomization.LocalConfig))
	defer b.view.substitute(dir, &k)()
	objects, err := b.run(dir, krusty.ReorderOptionNone)
	for _, o := range objects {
		node.Set(o.Node, node.Get(o.Node, savedMetadata), "metadata")
		node.Delete(o.Node, savedMetadata)
	}
	return objects, err
}
