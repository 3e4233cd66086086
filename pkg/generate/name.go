package generate

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// A changed hash rebuilds and restarts a whole fleet, so what goes into one
// never changes. It is taken from the objects alone, without the prefixes and
// namespaces that a host adds, so that a transformer arrives at the same names
// as a generator.

func hashOf(what string, parts ...*node.Node) string {
	sum := sha256.Sum256([]byte("fission-krm " + what + " v1\n" + node.Canonical(node.List(parts...))))
	return hex.EncodeToString(sum[:])[:fission.HashLength]
}

func isHashOf(name, logical string) bool {
	return len(name) > fission.HashLength && name == fission.HashedName(logical, name[len(name)-fission.HashLength:])
}

// setHash renames the object. An empty hash gives it back its logical name.
func (o *object) setHash(hash string) {
	if base := fission.HashedName(o.logical, hash); base != o.base {
		o.base = base
		node.SetText(o.Node, o.prefix+base+o.suffix, "metadata", "name")
	}
	o.SetAnnotation(fission.AnnotationHash, hash)
	if hash != "" {
		o.SetAnnotation(fission.AnnotationName, o.logical)
	} else if o.Generator() == "" {
		o.SetAnnotation(fission.AnnotationName, "")
	}
}

func (r *run) rename(o *object, hash string) {
	if hash == "" && !o.IsHashed() {
		return
	}
	o.setHash(hash)
	r.alias(o, o.Name())
	// Under newdeploy a label is part of an immutable selector, so only an object that never changes may have this one.
	if o.kind == fission.Package || o.kind == fission.Function {
		label := o.logical
		if hash == "" {
			label = ""
		}
		o.SetLabel(fission.AnnotationName, label)
	}
}

// name puts hashes into names, each object after those that its hash covers.
func (r *run) name() {
	for _, pkg := range r.ofKind(fission.Package) {
		if pkg.Annotation(fission.AnnotationContentHash) != "" {
			r.rename(pkg, r.packageHash(pkg))
		}
	}
	for _, fn := range r.ofKind(fission.Function) {
		r.nameFunction(fn)
	}
	for _, watch := range r.ofKind(fission.WatchTrigger) { // Fission up to 1.24 ignores updates to these
		hash := ""
		if fn, _ := r.follow(watch, fission.Function); fn != nil {
			hash = fn.Annotation(fission.AnnotationHash)
		}
		if hash != "" && len(watch.logical+"-"+hash) > fission.MaxName {
			hash = hashOf("watch", node.Strings(watch.logical, hash))
		}
		r.rename(watch, hash)
	}
	r.hintAtUntriggered()
}

// baseName returns the name of what o refers to, as it is before a host's prefix and suffix.
func (r *run) baseName(o *object, kind fission.Kind) (*object, *node.Node) {
	target, name := r.follow(o, kind)
	if target != nil {
		name = target.base
	}
	return target, node.String(name)
}

func (r *run) packageHash(pkg *object) string {
	env, envName := r.baseName(pkg, fission.Environment)
	var builderImage, builderCommand string
	if pkg.Role() == fission.Source && env != nil {
		builderImage, builderCommand = env.Builder()
	}
	return hashOf("package", envName, node.Strings(
		pkg.logical, pkg.Annotation(fission.AnnotationContentHash), string(pkg.Role()),
		node.Text(pkg.Spec(), "buildcmd"), pkg.Annotation(annotationRebuild),
		builderImage, builderCommand,
	))
}

func (r *run) nameFunction(fn *object) {
	hash, namedBy := "", ""
	if fn.naming == config.Hashed {
		hash = r.functionHash(fn)
	}
	if hash != "" && fn.Generator() == "" {
		if namedBy = fn.Annotation(annotationNamedBy); namedBy == "" {
			namedBy = r.Config.Metadata.Name
		}
	}
	r.rename(fn, hash)
	fn.SetAnnotation(annotationNamedBy, namedBy)

	contentHash := ""
	if pkg, _ := r.follow(fn, fission.Package); pkg != nil {
		contentHash = pkg.Annotation(fission.AnnotationContentHash)
	} else if containers := podContainers(fn); len(containers) > 0 && fn.Annotation(fission.AnnotationName) != "" {
		contentHash = source.ExternalHash("image " + node.Text(containers[0], "image"))
	}
	if contentHash != "" || fn.Generator() == "" {
		fn.SetAnnotation(fission.AnnotationContentHash, contentHash)
	}
}

// functionHash covers whatever needs new pods.
func (r *run) functionHash(fn *object) string {
	_, packageName := r.baseName(fn, fission.Package)
	env, envName := r.baseName(fn, fission.Environment)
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
	return hashOf("function",
		node.Strings(fn.logical, string(fn.Executor()), node.Text(fn.Spec(), "package", "functionName")),
		packageName, labelsOf(fn), names("secrets"), names("configmaps"), nonEmpty(node.Get(fn.Spec(), "resources")), pod,
		envName, envVariables, envLabels,
	)
}

func labelsOf(o *object) *node.Node {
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

func (r *run) hintAtUntriggered() {
	triggered := map[*object]bool{}
	for _, o := range r.all {
		if !o.kind.IsTrigger() {
			continue
		}
		for _, link := range o.Links() {
			triggered[r.find(o, link.To, "", link.Name())] = true
		}
	}
	var names []string
	var at diag.Position
	for _, fn := range r.ofKind(fission.Function) {
		if fn.IsHashed() && !fn.isInput && !triggered[fn] {
			if names = append(names, fn.logical); len(names) == 1 {
				at = fn.at
			}
		}
	}
	if len(names) > 0 {
		r.problems.Infof(at, "no trigger is in sight for %s; under kustomize, a hand-written trigger follows a hashed name only with the fission-krm component, and a caller that uses the name needs `naming: stable`", text.List(names))
	}
}
