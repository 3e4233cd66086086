package promote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// This file decides which functions may move, and what the lock says of each.

// Subject is a function of the release that is promoted.
type Subject struct {
	// Name is the logical one. Namespace is empty if that is left to the overlay or the host.
	Name, Namespace string
	// ContentHash is that of its Package, if it has one.
	ContentHash string
}

// Run is what a cluster has seen of a Subject's release.
type Run struct {
	config.Verification
	// RenderedImage is the one that the overlay gives it, or empty if that is left to an external Environment.
	RenderedImage string
	// Recipe and Download are for a Package that the cluster has built. Download writes the very bytes to a file.
	Recipe   model.Recipe
	Download func(ctx context.Context, file string) error
}

// Refusal is the error of Options.Verify for a release that has not proved itself.
type Refusal struct {
	Reason string
	// IsTooEarly means that the release is still on its way, or soaking.
	IsTooEarly bool
	// IsTurnedOff means that the overlay does not run the function.
	IsTurnedOff bool
}

func (r *Refusal) Error() string { return r.Reason }

// ErrTooEarly matches the error of a promotion whose releases are only still on their way, or soaking.
var ErrTooEarly = errors.New("it is too early")

type verifying struct {
	Options
	from, to      *pipeline.Generator
	set           *model.Set
	old, incoming *release

	// copies has the items that have got an image or a build, and downloaded the Package that first got each build.
	copies, downloaded map[variation]*item
	// builds are those that are to be uploaded.
	builds []model.Copy
}

// verify gives each function that moves the build and the image that ran. One that the lock has already keeps its own.
func (v *verifying) verify(ctx context.Context) error {
	v.copies, v.downloaded = map[variation]*item{}, map[variation]*item{}
	keys := slices.DeleteFunc(v.incoming.functions(), func(k fission.ID) bool { return !v.includes(k) })
	runs, err := v.askAll(ctx, keys)
	for i := 0; i < len(keys) && err == nil; i++ {
		if next := v.incoming.main[keys[i]]; next.isVerifiedNow {
			err = v.take(ctx, next, runs[i])
		} else if !v.SkipsVerifying || !v.Force {
			v.keepAsVerified(next)
		}
	}
	v.shareDigests(keys)
	v.forgetReplaced()
	return err
}

// askAll fails with every function that would move, and may not.
func (v *verifying) askAll(ctx context.Context, keys []fission.ID) ([]Run, error) {
	if v.Verify == nil {
		return nil, nil
	}
	const atOnce = 8
	runs, errs := make([]Run, len(keys)), make([]error, len(keys))
	err := parallel.Limit(atOnce, len(keys), func(i int) error {
		subject := Subject{Name: keys[i].Name, Namespace: keys[i].Namespace}
		if pkg := v.incoming.main[keys[i]].target(fission.Package); pkg != nil {
			subject.ContentHash = pkg.Annotation(fission.AnnotationContentHash)
		}
		runs[i], errs[i] = v.Verify(ctx, subject)
		return nil
	})
	var refusals []error
	isTooEarly := true
	for i, k := range keys {
		switch refusal, isRefusal := errors.AsType[*Refusal](errs[i]); {
		case errs[i] == nil:
			v.incoming.main[k].isVerifiedNow = true
		case !isRefusal:
			return nil, fmt.Errorf("%s cannot be verified in %s: %w", k.Name, v.From, errs[i])
		case !v.stays(k, refusal):
			refusals = append(refusals, fmt.Errorf("%s in %s: %w", k.Name, v.From, refusal))
			isTooEarly = isTooEarly && refusal.IsTooEarly
		case !refusal.IsTurnedOff:
			v.set.Problems.Warnf(v.to.Overlay().Lock.Position(), "%s has this release of %s already. In %s: %v", v.To,
				k.Name, v.From, refusal)
		}
	}
	switch {
	case refusals == nil:
		return runs, err
	case isTooEarly:
		return nil, errors.Join(append(refusals, fmt.Errorf("no lock was written, as %w", ErrTooEarly))...)
	}
	return nil, errors.Join(append(refusals, errors.New("no lock was written; name only the other functions with "+
		"--only, or pass --no-verify, which the lock records"))...)
}

// stays reports whether a function that is refused would not move anyway.
func (v *verifying) stays(k fission.ID, refusal *Refusal) bool {
	current, next := v.old.main[k], v.incoming.main[k]
	return next.isIn(current) && (current.Verification.Of != "" || refusal.IsTurnedOff)
}

// keepAsVerified gives a function what the lock has for the same release, so that no edit means no new build.
func (v *verifying) keepAsVerified(next *unit) {
	for _, earlier := range []*unit{v.old.main[next.key()], v.old.canary[next.key()]} {
		if earlier != nil && earlier.Verification.Of == next.origin && next.Verification.Of == "" {
			next.Verification = earlier.Verification
			v.vary(next, earlier.ranOn(), earlier.target(fission.Package))
		}
	}
}

// shareDigests leaves a function that cannot change Environment on the digest that its neighbours were verified on.
func (v *verifying) shareDigests(keys []fission.ID) {
	inUse := map[fission.ID][]string{}
	for k, next := range v.incoming.main {
		if !v.includes(k) {
			next = v.old.main[k]
		}
		if next != nil && next.Verification.Of != "" && next.target(fission.Environment) != nil {
			env := next.target(fission.Environment).key()
			inUse[env] = append(inUse[env], next.ranOn())
		}
	}
	for _, k := range keys {
		next := v.incoming.main[k]
		env := next.target(fission.Environment)
		if env == nil || next.ranOn() != "" || next.Naming != config.Stable || next.Executor() != fission.Newdeploy {
			continue
		}
		for _, held := range v.old.all {
			ran := held.Annotation(model.AnnotationRanOn)
			if held.key() == env.key() && !held.wasVariant && slices.Contains(inUse[env.key()], ran) {
				v.vary(next, ran, next.target(fission.Package))
			}
		}
	}
}

// settle works out the digests anew, and leaves the record of a release that the lock has as it is written.
func (v *verifying) settle() {
	v.incoming.digestAll()
	for k, next := range v.incoming.main {
		current, canary := v.old.main[k], v.old.canary[k]
		var same *unit
		if canary != nil && canary.whole == next.whole {
			same = canary
		} else if current.equals(next) {
			same = current
		}
		if same != nil && (!next.isVerifiedNow || same.Verification.Overlay == v.From && !same.Verification.Skipped) {
			next.Verification = cmp.Or(same.Verification, next.Verification)
		}
		if !next.isVerifiedNow && !current.equals(next) && (v.SkipsVerifying || next.Verification.Of != "") {
			next.Verification.Skipped = true
		}
	}
	// Of an Environment with two digests, the one that has the name keeps it, so that its functions are not touched.
	hasName := map[string]bool{}
	for _, it := range v.old.all {
		hasName[it.whole] = hasName[it.whole] || !it.wasVariant
	}
	for _, it := range v.incoming.all {
		if len(v.copies) > 0 && hasName[it.whole] {
			it.isOld, it.wasVariant = true, false
		}
	}
}
