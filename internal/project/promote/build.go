package promote

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/source"
)

// This file puts the build and the image that ran into a release. Functions that share a Package or an Environment may
// have run on different ones, so each gets a copy, and the lock holds equal copies once.

// variation is an item with what has been put into it.
type variation struct {
	of           *item
	image, build string
}

func (v *verifying) take(ctx context.Context, next *unit, run Run) (err error) {
	next.Verification = run.Verification
	next.Verification.Overlay, next.Verification.Of = v.From, next.origin
	pkg := next.target(fission.Package)
	if pkg != nil && pkg.Role() == fission.Source {
		if pkg, err = v.buildOf(ctx, next, run); err != nil {
			return err
		}
	}
	image := run.RenderedImage
	switch env, _ := v.set.Follow(next.Object, fission.Environment); {
	case env != nil && env.External && image == model.ImageOf(env.Object):
		image = ""
	case strings.Contains(next.ranOn(), "@"): // the overlay has been held to that digest, if perhaps in a mirror
		image = next.ranOn()
	case image == "", strings.Contains(image, "@"), env != nil && env.External:
	case model.IsPinOf(run.Image, image):
		image = run.Image
	default: // a webhook may have given the pods another
		v.set.Problems.Warnf(next.At, "%s keeps the tag of its image, since no pod in %s has named a digest for that",
			next.Logical, v.From)
	}
	v.vary(next, image, pkg)
	return nil
}

// vary has a function run on an image, and on the like of a Package, which may be one of the old lock's.
func (v *verifying) vary(fn *unit, image string, like *item) {
	copyOnce := func(key variation, of *item) *item {
		if v.copies[key] == nil {
			v.copies[key] = of.clone()
			v.copies[key].isOld, v.copies[key].wasVariant = false, key.of.wasVariant
			v.incoming.all = append(v.incoming.all, v.copies[key])
		}
		fn.redirect(key.of, v.copies[key])
		return v.copies[key]
	}
	env, pkg := fn.target(fission.Environment), fn.target(fission.Package)
	var pinned *item
	if env == nil || fn.Executor() == fission.Container {
		fn.SetAnnotation(model.AnnotationRanOn, image)
	} else {
		pinned = copyOnce(variation{of: env, image: image}, env)
		pinned.SetAnnotation(model.AnnotationRanOn, image)
	}
	if pkg == nil || like == nil {
		return
	}
	copied, buildsOn := copyOnce(variation{pkg, image, like.Build()}, like), pkg.target(fission.Environment)
	if buildsOn == env && pinned != nil {
		buildsOn = pinned
	}
	copied.redirect(copied.target(fission.Environment), buildsOn)
}

// forgetReplaced takes the items out of the release of which only copies are in use.
func (v *verifying) forgetReplaced() {
	isReplaced := map[*item]bool{}
	for key := range v.copies {
		isReplaced[key.of] = true
	}
	users := slices.Clone(v.incoming.loose)
	for _, u := range v.incoming.main {
		users = append(users, u.item)
	}
	for _, user := range users {
		for _, it := range user.needs() {
			delete(isReplaced, it)
		}
	}
	// Each copy takes the place of its original, which is where the lock has it.
	place := map[fission.ID]int{}
	for i, it := range slices.Backward(v.incoming.all) {
		place[it.key()] = i
	}
	v.incoming.all = slices.DeleteFunc(v.incoming.all, func(it *item) bool { return isReplaced[it] })
	slices.SortStableFunc(v.incoming.all, func(a, b *item) int { return place[a.key()] - place[b.key()] })
}

// buildOf returns a function's source Package as the cluster has built it. Only a build that is new is downloaded.
func (v *verifying) buildOf(ctx context.Context, fn *unit, run Run) (*item, error) {
	pkg := fn.target(fission.Package)
	key := variation{of: pkg, build: run.Build}
	if v.downloaded[key] != nil {
		return v.downloaded[key], nil
	}
	i := slices.IndexFunc(v.old.all, func(it *item) bool {
		return it.key() == pkg.key() && it.Build() == run.Build
	})
	built := pkg.clone()
	v.downloaded[key] = built
	if i >= 0 && !v.Force {
		pack.SetBuild(built.Object, run.Build, run.Recipe, v.old.all[i].clone().Archive(fission.Deployment))
		return built, nil
	}
	dir, err := os.MkdirTemp(v.Scratch, "")
	if err != nil {
		return nil, err
	}
	build := pack.Build{File: filepath.Join(dir, "the build of "+pkg.Logical), Allow: v.allowedIn(pkg)}
	if env, _ := v.set.Follow(fn.Object, fission.Environment); env != nil {
		build.IsOneFile = env.KeepsArchive()
	}
	if err := run.Download(ctx, build.File); err != nil {
		return nil, fmt.Errorf("no lock was written, as the build of %s cannot be fetched from %s: %w", pkg.Logical,
			v.From, err)
	}
	overlay := v.from.Overlay()
	if v.to.Overlay().Has("delivery") {
		overlay = v.to.Overlay()
	}
	delivery := v.to.Deliveries(overlay).For(codeOf(v.to, pkg.Logical).Delivery)
	place, field, err := build.Deliver(ctx, pkg.Object, delivery, v.to.Root)
	if err != nil {
		return nil, err
	}
	if place.Delivery != config.Literal {
		v.builds = append(v.builds, model.Copy{To: place})
	}
	pack.SetBuild(built.Object, run.Build, run.Recipe, field)
	return built, nil
}

// allowedIn returns the patterns for what may ship in a build although it looks secret: the same as in its source.
func (v *verifying) allowedIn(pkg *item) (allowed []string) {
	patterns := cmp.Or(codeOf(v.from, pkg.Logical).Source, &config.Archive{}).Allow
	if specs := cmp.Or(v.from.Overlay().Specs, v.from.Config.Spec.Specs); specs != nil {
		patterns = slices.Concat(patterns, specs.Allow)
	}
	for _, pattern := range patterns {
		allowed = append(allowed, string(pattern))
	}
	for _, p := range v.set.Packages {
		if p.Name == pkg.Logical {
			for _, path := range p.Secrets {
				allowed = append(allowed, "/"+source.Escape(path))
			}
		}
	}
	return allowed
}
