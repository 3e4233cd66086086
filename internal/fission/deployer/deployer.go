// Package deployer holds the labels and annotations of Flux and Argo CD.
package deployer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// The annotations that we write for deployers.
const (
	ArgoWave       = "argocd.argoproj.io/sync-wave"
	ArgoOptions    = "argocd.argoproj.io/sync-options"
	ArgoCompare    = "argocd.argoproj.io/compare-options"
	KptOnRemove    = "cli-utils.sigs.k8s.io/on-remove"
	FluxPrune      = "kustomize.toolkit.fluxcd.io/prune"
	FluxSubstitute = fission.AnnotationSubstitute
)

// What deployers write on the objects that they apply.
const (
	ArgoTrackingAnnotation = "argocd.argoproj.io/tracking-id"
	ArgoInstanceLabel      = "argocd.argoproj.io/instance"
	ArgoDefaultLabel       = "app.kubernetes.io/instance"
	FluxNameLabel          = "kustomize.toolkit.fluxcd.io/name"
	FluxNamespaceLabel     = "kustomize.toolkit.fluxcd.io/namespace"
	KptInventory           = "config.k8s.io/owning-inventory"
)

// The deployers that follow Git, as people call them.
const (
	FluxName = "Flux"
	ArgoName = "Argo CD"
)

// IsAnnotation reports whether Annotate may have written an annotation.
func IsAnnotation(key string) bool {
	return slices.Contains([]string{ArgoWave, ArgoOptions, ArgoCompare, FluxPrune, FluxSubstitute, KptOnRemove}, key)
}

// Annotate adds what a deployer needs to roll Fission's objects out in order.
// What the user has set stays.
func Annotate(objects []fission.Object, tool Tool) {
	ours := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
		return !o.IsFission() && o.Generator() == ""
	})
	switch tool {
	case ArgoCD:
		// A claim that binds with its first pod is not healthy before the wave of the object that makes the pod.
		for _, kind := range []fission.Kind{fission.Environment, fission.Function, fission.QueueTrigger} {
			users := slices.DeleteFunc(slices.Clone(ours), func(o fission.Object) bool { return o.Kind() != kind })
			for _, o := range fission.Referred(objects, users) {
				if o.Kind() == fission.VolumeClaim {
					annotateIfAbsent(o, ArgoWave, strconv.Itoa(users[0].Wave()))
				}
			}
		}
		for _, o := range slices.Concat(ours, fission.Referred(objects, ours)) {
			// The old Function needs its Secret throughout the build.
			annotateForArgoCD(o)
		}
	case Flux:
		for _, o := range ours {
			if o.Generator() != "" { // or Flux would eat the ${NAME} in a variable's value
				annotateIfAbsent(o, FluxSubstitute, "disabled")
			}
			if outlivesItsRelease(o) {
				annotateIfAbsent(o, FluxPrune, "disabled")
			}
		}
	}
}

func annotateForArgoCD(o fission.Object) {
	if o.IsFission() {
		annotateIfAbsent(o, ArgoWave, strconv.Itoa(o.Wave()))
	}
	wanted := []string{"PruneLast"} // within a wave, Argo CD prunes before it applies
	if o.Kind() == fission.Package {
		wanted = append(wanted, "ServerSideApply") // a literal may not fit the annotation that client-side apply writes
	}
	for _, option := range wanted {
		addArgoOption(o, option, "true")
	}
}

func addArgoOption(o fission.Object, option, value string) {
	options := text.SplitList(o.Annotation(ArgoOptions))
	isSet := slices.ContainsFunc(options, func(set string) bool {
		return strings.HasPrefix(strings.TrimSpace(set), option+"=")
	})
	if !isSet {
		o.SetAnnotation(ArgoOptions, strings.Join(append(options, option+"="+value), ","))
	}
}

// Retain keeps a deployer from pruning an object, since the release that serves may still need it. With no deployer
// named, it keeps each of them from it.
func Retain(o fission.Object, tool Tool) {
	if tool != ArgoCD {
		annotateIfAbsent(o, FluxPrune, "disabled")
	}
	if tool != Flux {
		// To prune last, Argo CD would wait for every rollout, and start no other sync meanwhile.
		options := slices.DeleteFunc(text.SplitList(o.Annotation(ArgoOptions)), func(option string) bool {
			return option == "PruneLast=true"
		})
		o.SetAnnotation(ArgoOptions, strings.Join(options, ","))
		addArgoOption(o, "Prune", "false")
		annotateIfAbsent(o, ArgoCompare, "IgnoreExtraneous")
	}
	if tool == "" {
		annotateIfAbsent(o, KptOnRemove, "keep")
	}
}

// IsNeverPruned reports whether an object tells any deployer to keep it.
func IsNeverPruned(o fission.Object) bool {
	return o.Annotation(FluxPrune) == "disabled" || o.Annotation(KptOnRemove) != "" ||
		slices.Contains(text.SplitList(o.Annotation(ArgoOptions)), "Prune=false")
}

func annotateIfAbsent(o fission.Object, key, value string) {
	if o.Annotation(key) == "" {
		o.SetAnnotation(key, value)
	}
}

// WithoutDefault returns one of an object's annotations, less what Annotate would put there.
func WithoutDefault(o fission.Object, key string) string {
	value := o.Annotation(key)
	switch {
	case key == ArgoOptions:
		return strings.Join(slices.DeleteFunc(text.SplitList(value), func(option string) bool {
			return option == "PruneLast=true" || option == "Prune=false" && mayBeRetained(o) ||
				option == "ServerSideApply=true" && o.Kind() == fission.Package
		}), ",")
	case key == ArgoWave && (o.IsFission() && value == strconv.Itoa(o.Wave()) || o.Kind() == fission.VolumeClaim),
		key == FluxSubstitute && value == "disabled" && o.Generator() != "",
		key == FluxPrune && value == "disabled" && (outlivesItsRelease(o) || mayBeRetained(o)),
		(key == ArgoCompare || key == KptOnRemove) && mayBeRetained(o):
		return ""
	}
	return value
}

func mayBeRetained(o fission.Object) bool {
	return o.Kind() == fission.Package || o.Kind() == fission.Secret || o.Kind() == fission.ConfigMap
}

// outlivesItsRelease is true of what a serving Function may still need, whichever Kustomization holds it.
func outlivesItsRelease(o fission.Object) bool {
	return o.Kind() == fission.Package || o.Kind() == fission.Environment && !o.IsEnvironmentCopy()
}

// IsBookkeeping reports whether a label or an annotation is a note of kubectl's, Flux's or Argo CD's.
func IsBookkeeping(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{"kubectl.kubernetes.io", "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"},
		domain)
}

// IsHostAnnotation reports whether an annotation is a note of kustomize's or kpt's own.
func IsHostAnnotation(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc([]string{"config.kubernetes.io", "config.k8s.io", "kpt.dev"}, func(host string) bool {
		return strings.HasSuffix(domain, host)
	})
}
