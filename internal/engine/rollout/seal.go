package rollout

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// An admission policy guards the controller's ledgers. `apply` has none, so it would lend its rights to anyone who may
// edit a ConfigMap. It therefore takes manifests from a ledger only if a Function or a trigger has their hash, or seal.

// isSealed reports whether what has a seal may be acted on.
func (s State) isSealed(seal string) bool {
	return !s.IsApply() || slices.ContainsFunc(slices.Concat(s.Functions, s.Triggers), func(o *kube.Object) bool {
		return hasSeals(o, seal)
	})
}

// wasOpen reports whether the last decision has acted on a revision. Its seal is gone while a trigger is made anew.
func (s State) wasOpen(rev *ledger.Revision) bool {
	return slices.ContainsFunc(s.Decoded, func(r Release) bool { return r.manifests == rev.Manifests })
}

func hasSeals(o *kube.Object, seals string) bool {
	return includes(strings.Fields(o.Annotation(api.AnnotationSeal)), strings.Fields(seals))
}

// sealsFor returns those for an object that is written for a revision: its own, and those of all that one may go back
// to. None is passed on that was not there.
func (d *decider) sealsFor(rev *ledger.Revision) string {
	seals := []string{rev.Seal()}
	for _, kept := range d.ledger.Kept() {
		_, isOpen := d.releases[kept.Number]
		if hasServed := kept.State == ledger.Good || !kept.MovedAt.IsZero(); hasServed && kept != rev {
			if seal := kept.Seal(); isOpen || d.isSealed(seal) {
				seals = append(seals, seal)
			}
		}
	}
	if access := accessSeal(d.Rollout.Spec.Settings); access != "" && d.IsApply() {
		seals = append(seals, access)
	}
	return strings.Join(seals, " ")
}

// functionSealsFor adds that of the release without triggers. A revision that drops the last has nothing to write on.
func (d *decider) functionSealsFor(rev *ledger.Revision) string {
	bare := d.releases[rev.Number]
	bare.Triggers = nil
	return d.sealsFor(rev) + " " + ledger.SealOf(bare.completed().manifests)
}

// accessSeal covers where a check sends its requests, and the Secret that it sends along. By default it is "".
func accessSeal(s api.Settings) string {
	if s.Router == "" && s.TokenSecretRef == nil {
		return ""
	}
	access, _ := json.Marshal(api.Settings{Router: s.Router, TokenSecretRef: s.TokenSecretRef}) // it holds only text
	return ledger.SealOf(string(access))
}
