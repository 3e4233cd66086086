package rollout

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is a Release as a ledger holds it.

// completed works out all that follows from the objects.
func (r Release) completed() Release {
	parts := []string{r.FunctionDigest, strconv.Itoa(r.Pin)}
	for _, trigger := range r.Triggers {
		parts = append(parts, trigger.ID().String()+" "+trigger.Annotation(api.AnnotationRelease))
	}
	slices.Sort(parts[2:])
	r.Digest = api.Digest(parts...)
	for _, o := range append([]fission.Object{r.Function, r.Copy}, r.Triggers...) {
		for _, id := range o.Targets() {
			if canBeNeeded(id, r.Function.Namespace()) && id != r.Copy.ID() {
				r.needs = append(r.needs, ledger.RefTo(id))
			}
		}
	}
	stored := r
	if mayHideItsCheck(r.Function) {
		stored.Function = r.Function.Clone()
		stored.Function.SetAnnotation(api.AnnotationCheck, "")
	}
	encoded, _ := json.Marshal(stored) // it has been decoded from JSON or YAML
	r.manifests = string(encoded)
	return r
}

// mayHideItsCheck is true of a Function whose check no ledger holds.
func mayHideItsCheck(fn fission.Object) bool {
	checks, err := api.ChecksOf(fn)
	return err != nil || slices.ContainsFunc(checks, api.Request.MayHoldASecret)
}

// makes returns the ledger.Revision.Makes of the release.
func (r Release) makes() (refs []ledger.Ref) {
	for _, o := range append([]fission.Object{r.Copy}, r.Triggers...) {
		if o.Node != nil {
			refs = append(refs, ledger.RefTo(o.ID()))
		}
	}
	return refs
}

// decodeRelease reads a revision's manifests. They must stay within the rollout, and within what the ledger admits to.
func decodeRelease(rollout fission.ID, rev *ledger.Revision, decoded []Release) (r Release, _ error) {
	i := slices.IndexFunc(decoded, func(known Release) bool { return known.manifests == rev.Manifests })
	if i >= 0 {
		r = decoded[i]
	} else if err := json.Unmarshal([]byte(rev.Manifests), &r); err != nil {
		return r, err
	}
	r.FunctionDigest, r.Digest, r.manifests = rev.FunctionDigest, rev.Digest, rev.Manifests
	isWithin := r.Function.Kind() == fission.Function && api.RolloutOf(r.Function) == rollout.Name &&
		(r.Copy.Node == nil || r.Copy.Kind() == fission.Environment) && slices.Equal(r.makes(), rev.Makes) &&
		r.Pin == rev.Pin && r.Pin >= 0 && r.Pin < 100 &&
		!slices.ContainsFunc(r.Triggers, func(o fission.Object) bool { return !o.Kind().IsTrigger() })
	for _, o := range append([]fission.Object{r.Function, r.Copy}, r.Triggers...) {
		if o.Node != nil {
			isWithin = isWithin && node.IsMap(o.Spec()) && o.Name() != ""
		}
		if isWithin && o.Node != nil && i < 0 {
			o.Move(rollout.Namespace)
		}
	}
	if !isWithin {
		return r, ledger.ErrDamaged
	}
	return r, nil
}
