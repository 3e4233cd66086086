package transform

import (
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Name puts hashes into names, each object after those that its hash covers.
type Name struct{}

// Apply implements model.Step.
func (Name) Apply(_ context.Context, s *model.Set) error {
	for _, pkg := range s.Unsettled(fission.Package) {
		if pkg.Annotation(fission.AnnotationContentHash) != "" {
			rename(s, pkg, packageHash(s, pkg))
		}
	}
	for _, fn := range s.Unsettled(fission.Function) {
		nameFunction(s, fn)
	}
	for _, watch := range s.OfKind(fission.WatchTrigger) { // Fission up to 1.24 ignores updates to these
		hash := ""
		if fn, _ := s.Follow(watch, fission.Function); fn != nil {
			hash = fn.Annotation(fission.AnnotationHash)
		}
		if hash != "" && len(watch.Logical+"-"+hash+watch.Annotation(fission.AnnotationSuffix)) > fission.MaxName {
			hash = model.Hash("watch", node.Strings(watch.Logical, hash))
		}
		rename(s, watch, hash)
	}
	hintAtUntriggered(s)
	return nil
}

func rename(s *model.Set, o *model.Object, hash string) {
	if hash == "" && !o.IsHashed() {
		return
	}
	o.SetHash(hash)
	s.Alias(o, o.Name())
	// Under newdeploy a label is part of an immutable selector, so only an object that never changes may have this one.
	if o.Kind() == fission.Package || o.Kind() == fission.Function {
		label := o.Logical
		if hash == "" {
			label = ""
		}
		o.SetLabel(fission.AnnotationName, label)
	}
}

// baseName returns the name of what o refers to, as it is before a host's prefix and suffix.
func baseName(s *model.Set, o *model.Object, kind fission.Kind) (*model.Object, *node.Node) {
	target, name := s.Follow(o, kind)
	if target != nil {
		name = target.Base
	}
	return target, node.String(name)
}

func packageHash(s *model.Set, pkg *model.Object) string {
	env, envName := baseName(s, pkg, fission.Environment)
	var builderImage, builderCommand string
	if pkg.Role() == fission.Source && env != nil {
		builderImage, builderCommand = env.Builder()
	}
	return model.Hash("package", envName, node.Strings(
		pkg.Logical, pkg.Annotation(fission.AnnotationContentHash), string(pkg.Role()),
		node.Text(pkg.Spec(), "buildcmd"), pkg.Annotation(model.AnnotationRebuild),
		builderImage, builderCommand,
	))
}

func nameFunction(s *model.Set, fn *model.Object) {
	hash, namedBy := "", ""
	if fn.Naming == config.Hashed {
		hash = functionHash(s, fn)
	}
	if hash != "" && fn.Generator() == "" {
		namedBy = fn.Annotation(model.AnnotationNamedBy)
		if namedBy == "" {
			namedBy = s.Generator
		}
	}
	rename(s, fn, hash)
	fn.SetAnnotation(model.AnnotationNamedBy, namedBy)

	contentHash := ""
	if pkg, _ := s.Follow(fn, fission.Package); pkg != nil {
		contentHash = pkg.Annotation(fission.AnnotationContentHash)
		fn.SetAnnotation(fission.AnnotationBuiltFrom, pkg.Annotation(fission.AnnotationBuiltFrom))
	} else if containers := fn.PodContainers(); len(containers) > 0 && fn.Annotation(fission.AnnotationName) != "" {
		contentHash = source.ExternalHash("image " + node.Text(containers[0], "image"))
	}
	if contentHash != "" || fn.Generator() == "" {
		fn.SetAnnotation(fission.AnnotationContentHash, contentHash)
	}
}

// functionHash covers whatever needs new pods.
func functionHash(s *model.Set, fn *model.Object) string {
	_, packageName := baseName(s, fn, fission.Package)
	env, envName := baseName(s, fn, fission.Environment)
	var envVariables, envLabels *node.Node
	if env != nil {
		envVariables, envLabels = environmentVariables(env), labelsOf(env)
	}
	names := func(field string) *node.Node {
		list := node.List()
		for _, ref := range node.Items(fn.Spec(), field) {
			list.Content = append(list.Content, node.Get(ref, "name"))
		}
		return list
	}
	pod := node.Clone(node.Get(fn.Spec(), "podspec"))
	for _, container := range node.Items(pod, "containers") {
		node.Delete(container, "name") // it follows the Function's
	}
	hash := model.Hash("function",
		node.Strings(fn.Logical, string(fn.Executor()), node.Text(fn.Spec(), "package", "functionName")),
		packageName, labelsOf(fn), names("secrets"), names("configmaps"), nonEmpty(node.Get(fn.Spec(), "resources")),
		pod,
		envName, envVariables, envLabels,
	)
	variables := slices.Concat(node.Items(fn.Spec(), "env"), node.Items(fn.Spec(), "envFrom")) // after Fission 1.27
	if len(variables) > 0 {
		hash = model.Hash("function with variables", node.String(hash), node.List(variables...))
	}
	if own := fn.Annotation(api.AnnotationCheck); own != "" { // a new check is tried on a new Function
		return model.Hash("checked function", node.Strings(hash, own), node.Bool(false))
	}
	return hash
}

func labelsOf(o *model.Object) *node.Node {
	labels := node.Clone(node.Get(o.Node, "metadata", "labels"))
	node.Delete(labels, fission.AnnotationName)
	return nonEmpty(labels)
}

func nonEmpty(n *node.Node) *node.Node {
	if n == nil || len(n.Content) == 0 {
		return nil
	}
	return n
}

func hintAtUntriggered(s *model.Set) {
	triggered := map[*model.Object]bool{}
	for _, o := range s.All { // with the triggers that an overlay has turned off
		for _, link := range o.Links() {
			if link.To == fission.Function && !link.Self && o.Kind() != fission.CanaryConfig {
				triggered[s.Find(o, link.To, "", link.Name())] = true
			}
		}
	}
	var names []string
	var at diag.Position
	for _, fn := range s.OfKind(fission.Function) {
		if fn.IsHashed() && !fn.IsInput() && !triggered[fn] && fn.Weight == 0 {
			names = append(names, fn.Logical)
			if len(names) == 1 {
				at = fn.At
			}
		}
	}
	if len(names) > 0 {
		s.Problems.Hintf(diag.NoTrigger, at, "no trigger here names %s; "+
			"under kustomize, a hand-written trigger follows a hashed name only with the fission-krm component, "+
			"and a caller that uses the name needs `naming: stable`", text.List(names))
	}
}
