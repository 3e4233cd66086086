package generate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

const (
	argoWave       = "argocd.argoproj.io/sync-wave"
	argoOptions    = "argocd.argoproj.io/sync-options"
	fluxPrune      = "kustomize.toolkit.fluxcd.io/prune"
	fluxSubstitute = "kustomize.toolkit.fluxcd.io/substitute"
)

// Annotate adds what a deployer needs to roll Fission's objects out in order.
// What the user has set stays.
func Annotate(objects []fission.Object, deployer config.Deployer) {
	ours := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool { return !o.IsFission() && o.Generator() == "" })
	switch deployer {
	case config.ArgoCD:
		for _, o := range slices.Concat(ours, fission.Referred(objects, ours)) { // the old Function needs its Secret throughout the build
			annotateForArgoCD(o)
		}
	case config.Flux:
		for _, o := range ours {
			if o.Generator() != "" { // or Flux would eat the ${NAME} in a variable's value
				annotateIfAbsent(o, fluxSubstitute, "disabled")
			}
			// A serving Function may still need these, whichever Kustomization holds them.
			if o.Kind() == fission.Package || o.Kind() == fission.Environment && !o.IsEnvironmentCopy() {
				annotateIfAbsent(o, fluxPrune, "disabled")
			}
		}
	}
}

func annotateForArgoCD(o fission.Object) {
	if o.IsFission() {
		annotateIfAbsent(o, argoWave, strconv.Itoa(o.Wave()))
	}
	wanted := []string{"PruneLast"} // within a wave, Argo CD prunes before it applies
	if o.Kind() == fission.Package {
		wanted = append(wanted, "ServerSideApply") // a literal may not fit the annotation that client-side apply writes
	}
	options := splitList(o.Annotation(argoOptions))
	for _, option := range wanted {
		if !slices.ContainsFunc(options, func(set string) bool { return strings.HasPrefix(strings.TrimSpace(set), option+"=") }) {
			options = append(options, option+"=true")
		}
	}
	o.SetAnnotation(argoOptions, strings.Join(options, ","))
}

func annotateIfAbsent(o fission.Object, key, value string) {
	if o.Annotation(key) == "" {
		o.SetAnnotation(key, value)
	}
}
