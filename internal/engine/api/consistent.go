package api

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file finds what no render of ours would have written: a rollout that a later tool has changed only in part.

// Validate says what is wrong with the rollout by itself.
func (r *FissionRollout) Validate() error {
	for _, held := range r.Spec.Objects() {
		if held.Name() == "" {
			return errors.New("each object that it holds needs a metadata.name")
		}
	}
	for _, release := range r.Spec.Releases() {
		fn, env := release.Function, release.Environment
		switch {
		case fn.Kind() != fission.Function || !node.IsMap(fn.Spec()):
			return errors.New("spec.function must be one of Fission's Functions")
		case env.Node != nil && (env.Kind() != fission.Environment || !node.IsMap(env.Spec())):
			return errors.New("spec.environment must be one of Fission's Environments")
		case NameFor(fn) != r.Name:
			return fmt.Errorf("it holds the function %s, so a prefix or a suffix has reached only the outside of it; "+
				"render it again, or if kustomize has made it, list the FissionRolloutTransformer last in the "+
				"kustomization that is built", NameFor(fn))
		}
	}
	for _, trigger := range r.Spec.Triggers {
		if !trigger.Kind().IsTrigger() || !node.IsMap(trigger.Spec()) {
			return errors.New("spec.triggers must hold only Fission's triggers")
		}
	}
	return nil
}

// DeclaredEnvironment returns the identity of the one that AnnotationRunsOn names. Its name is empty if there is none.
func (r *FissionRollout) DeclaredEnvironment() fission.ID {
	return fission.ID{Kind: fission.Environment, Namespace: r.Namespace, Name: r.Annotations[fission.AnnotationRunsOn]}
}

// CheckRunsOn fails if the declared Environment has settings that the release would run without.
func (r Release) CheckRunsOn(declared fission.Object) error {
	if r.Environment.Node == nil {
		return nil
	}
	fields := drift.Fields(r.sharedSettings(r.Environment), r.sharedSettings(declared))
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("the Environment %s differs in %s from the one in this rollout, which the code runs on; make "+
		"the change before rendering, or in the rollout's spec.environment too", declared.Name(),
		strings.Join(fields, ", "))
}

// sharedSettings returns an Environment without what the release's own has for itself.
func (r Release) sharedSettings(env fission.Object) fission.Object {
	env = env.Renamed(r.Environment.Name())
	node.Delete(env.Spec(), "builder")
	if !r.Environment.IsEnvironmentCopy() {
		return env
	}
	node.Delete(env.Spec(), "poolsize")
	own := text.SplitList(r.Function.Annotation(fission.AnnotationVariables))
	isOwn := func(variable *node.Node) bool { return slices.Contains(own, node.Text(variable, "name")) }
	for _, container := range env.RuntimeContainers() {
		node.DeleteItems(container, isOwn, "env")
	}
	return env
}
