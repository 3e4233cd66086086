package transform

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/envcopy"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Variables makes the variables of poolmgr and newdeploy functions take effect. Released Fission
// reads those only from the Environment, so a Function that has any gets a copy of its own.
type Variables struct{}

// Apply implements model.Step.
func (Variables) Apply(ctx context.Context, s *model.Set) error {
	for _, fn := range s.Unsettled(fission.Function) {
		env, name := s.Follow(fn, fission.Environment)
		needsCopy := wouldChange(fn.Variables, env) || env != nil && !env.IsEnvironmentCopy() && env.Diverges
		if !needsCopy && fn.Generator() == "" {
			fn.Variables = nil // nothing of ours stays on a hand-written Function that we leave as it is
		}
		original, roll := "", ""
		stableDeployment := fn.Executor() == fission.Newdeploy && fn.Naming == config.Stable
		switch {
		case !needsCopy && env != nil && env.IsEnvironmentCopy():
			continue // its original is not in the set, so Restore has left it as it was
		case !needsCopy:
			if stableDeployment && env != nil {
				roll = rollWith(s, fn, env)
			}
		case env == nil:
			s.Problems.Errorf(fn.VariablesAt, "%s has variables, which Fission reads only from an Environment, "+
				"and Environment %q is not among these objects, so it cannot be copied; "+
				"declare it under environments, with `external: true` if someone else deploys it", fn, name)
		case stableDeployment && !wouldChange(fn.Variables, env):
			s.Problems.Errorf(fn.At, "%s is changed here but deployed elsewhere, so %s needs a copy of it, "+
				"and a stable newdeploy Function cannot change Environment; set `naming: hashed`", env, fn)
		case stableDeployment:
			s.Problems.Errorf(fn.VariablesAt, "%s has variables, which need an Environment of its own, "+
				"and a stable newdeploy Function cannot change Environment; "+
				"set `naming: hashed`, or put `env` on Environment %q", fn, env.Logical)
		default:
			original = name
			own := copyEnvironment(s, fn, env)
			if err := model.Weigh(ctx, own); err != nil {
				return err
			}
			node.SetText(fn.Spec(), own.Name(), "environment", "name")
		}
		fn.SetAnnotation(model.AnnotationEnvironment, original)
		fn.SetAnnotation(fission.AnnotationVariables, strings.Join(slices.Sorted(maps.Keys(fn.Variables)), ","))
		fn.SetAnnotation(model.AnnotationRoll, roll)
	}
	return nil
}

func copyEnvironment(s *model.Set, fn, env *model.Object) *model.Object {
	if env.Runtime() == "binary" && wouldChange(fn.Variables, nil) {
		s.Problems.Errorf(fn.VariablesAt, "%s: Fission's binary runtime starts code without the pod's variables; "+
			"read a mounted Secret or ConfigMap instead, and if they are meant for other functions, remove each "+
			"from this one, as in `env: {%s: null}`", fn, slices.Min(slices.Collect(maps.Keys(fn.Variables))))
	}
	c := s.New(fission.APIVersion, fission.Environment, env.Logical, fn.Namespace(), node.Bare(env.Spec()))
	if labels := node.Get(env.Node, "metadata", "labels"); labels != nil {
		node.Set(c.Node, node.Bare(labels), "metadata", "labels")
	}
	envcopy.Make(c.Object, envcopy.Use{Executor: fn.Executor(), IsPrivate: true}, namesOf(env), func() {
		c.SetVariables(fn.Variables)
		c = addDerived(s, c, fn, env, model.Hash("environment", node.String(env.Logical), c.Spec(), labelsOf(env)))
	})
	return c
}

// namesOf returns all that an Environment has had. The first is the one that hashes cover.
func namesOf(env *model.Object) []string { return append([]string{env.Logical}, env.Names()...) }

// IsCopyOf reports whether a Function's Environment copy has all that it would get from the declared one now.
func IsCopyOf(copied, declared, fn *model.Object) bool {
	variables := model.Variables{}
	for _, name := range text.SplitList(fn.Annotation(fission.AnnotationVariables)) {
		variables[name] = model.FindVariable(copied.RuntimeContainers(copied.Names()...), name)
	}
	// This is all of an Environment that a copy takes over, with the Function's variables.
	essence := func(env *model.Object) string {
		o := &model.Object{Object: envcopy.Common(env.Object, namesOf(env)...), Logical: env.Logical, Base: env.Base}
		o.SetVariables(variables)
		annotations := node.Map()
		for key := range node.Entries(declared.Node, "metadata", "annotations") {
			if isInherited(key.Value) {
				node.SetText(annotations, env.Annotation(key.Value), key.Value)
			}
		}
		return node.Canonical(node.List(o.Spec(), annotations, labelsOf(env)))
	}
	return essence(copied) == essence(declared)
}

// rollWith makes a stable newdeploy Function roll when its Environment's
// variables change, which Fission does not do by itself. It does roll when a
// Function's ConfigMaps change. It returns the name of the one that it adds.
func rollWith(s *model.Set, fn, env *model.Object) string {
	vars := environmentVariables(env)
	if vars == nil {
		return ""
	}
	hash := model.Hash("variables", node.String(env.Logical), vars)
	configMap := s.New("v1", fission.ConfigMap, env.Logical+"-vars", fn.Namespace(), nil)
	node.Set(configMap.Node, node.Map(node.S("hash", hash)), "data")
	name := addDerived(s, configMap, fn, env, hash).Name()
	node.Append(fn.Spec(), node.Map(node.S("name", name), node.S("namespace", fn.Namespace())), "configmaps")
	return name
}

// addDerived names and adds an object that is made from env for fn. If an equal one is there, it returns that.
func addDerived(s *model.Set, o, fn, env *model.Object, hash string) *model.Object {
	namedLike := env
	if env.External { // whose name nothing here changes
		namedLike = fn
	}
	o.At, o.Prefix, o.Suffix, o.InHostNamespace = fn.At, namedLike.Prefix, namedLike.Suffix, fn.InHostNamespace
	o.SetAnnotation(fission.AnnotationSuffix, namedLike.Annotation(fission.AnnotationSuffix))
	o.SetAnnotation(preview.Annotation, namedLike.Annotation(preview.Annotation))
	o.SetHash(hash)
	others := s.Named(o.Kind(), o.Name())
	i := slices.IndexFunc(others, func(other *model.Object) bool {
		return other.Name() == o.Name() && other.Namespace() == o.Namespace()
	})
	switch {
	case i < 0:
		o.SetAnnotation(fission.AnnotationGenerator, cmp.Or(fn.Owner, s.Generator))
		s.Add(o, o.Base)
	case others[i].Dropped: // by restore. It stays in its file, and keeps what kustomize has done to it
		o = others[i]
		o.Dropped = false
	default:
		return others[i]
	}
	for key, value := range node.Entries(env.Node, "metadata", "annotations") {
		if isInherited(key.Value) {
			o.SetAnnotation(key.Value, value.Value)
		}
	}
	for _, key := range []string{kustomization.Prefixes, kustomization.Suffixes} {
		o.SetAnnotation(key, namedLike.Annotation(key))
	}
	return o
}

// isInherited reports whether an Environment's annotation is true of what is made from it.
func isInherited(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	isOurs := domain == fission.OurGroup && key != fission.AnnotationRuntime && key != model.AnnotationRanOn
	return !deployer.IsHostAnnotation(key) && !isOurs && key != deployer.FluxPrune && key != deployer.ArgoWave
}

// wouldChange is false if vars only removes what env, which may be nil, does not have.
func wouldChange(vars model.Variables, env *model.Object) bool {
	for name, v := range vars {
		if v != nil || env != nil && model.FindVariable(env.RuntimeContainers(env.Names()...), name) != nil {
			return true
		}
	}
	return false
}

// environmentVariables returns all that decides the variables of an Environment's runtime, or nil.
func environmentVariables(env *model.Object) *node.Node {
	return RuntimeVariables(env.Object, env.Names()...)
}

// RuntimeVariables returns the env and envFrom of an Environment's runtime, or nil.
func RuntimeVariables(env fission.Object, formerNames ...string) *node.Node {
	all := node.List()
	for _, c := range env.RuntimeContainers(formerNames...) {
		all.Content = slices.Concat(all.Content, node.Items(c, "env"), node.Items(c, "envFrom"))
	}
	if len(all.Content) == 0 {
		return nil
	}
	return all
}
