package krm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Folding belongs after the whole build, where `render` does it. The binary runs the transformer where it is listed,
// and what an overlay above that does to a Function would miss the one in the rollout.
//
// So the transformer does the rest of the build in process, twice. From the plain objects, folded last, it learns what
// the result must be. From its own output, it learns what the binary will print. Where the two differ, it writes the
// result into its output, and looks again. It knows no field by name, and what still differs then is an error.

// foldForOverlays returns what the transformer must print, so that the build ends as if it had come last.
func (l level) foldForOverlays(ctx context.Context, doc *node.Node, items []fission.Object) (folded, error) {
	plain, err := l.resume(ctx, items, false)
	if err != nil {
		return folded{}, l.cannotFollow(fmt.Errorf("what it then does cannot be foreseen: %w", err))
	}
	want, err := l.foldFinal(ctx, doc, plain, nil)
	if err != nil {
		return folded{}, err
	}
	own, err := l.foldHere(ctx, doc, items)
	if err != nil {
		return folded{}, err
	}
	output, final := own.withOriginals(), slices.DeleteFunc(want.objects, isMarker)
	for _, mayAmend := range []bool{true, false} {
		var got []fission.Object
		if got, err = l.resume(ctx, numbered(output), true); err != nil {
			break
		}
		if err = firstDifference(final, got); err == nil {
			return folded{objects: output, notes: want.notes}, nil
		} else if mayAmend {
			output = amended(output, final, got)
		}
	}
	return folded{}, l.cannotFollow(err)
}

func (l level) cannotFollow(why error) error {
	return fmt.Errorf("%s: the build goes on after its %s, and %w\nEnd this kustomization's transformers with:\n%s",
		l.top(), config.RolloutTransformerKind, why, transformerEntry)
}

const transformerEntry = `    transformers:
    - |
      apiVersion: ` + fission.OurAPIVersion + `
      kind: ` + config.RolloutTransformerKind + `
      metadata:
        name: rollout
        annotations:
          config.kubernetes.io/function: "exec: {path: fission-krm}"`

// resume returns what the build prints if the transformer prints these objects.
func (l level) resume(ctx context.Context, objects []fission.Object, asBinary bool) ([]fission.Object, error) {
	return kustomize.Build(ctx, kustomize.Options{
		Root: l.build, Midway: &kustomize.Midway{Dir: l.dir, Objects: objects}, NeedsComponent: asBinary,
		RunConfig: func(dir string, doc *node.Node, items []fission.Object) ([]fission.Object, error) {
			other := level{dir: dir, build: l.build}
			switch {
			case !config.IsRolloutTransformer(doc):
				return l.runConfig(ctx, nil, dir, doc, items)
			case other.isFoldedLater():
				return items, nil
			}
			folded, err := other.foldHere(ctx, doc, items) // another base's, which sees to its own objects
			return folded.withOriginals(), err
		},
	})
}

// annotationNumber leads from an object at the end of a build back to its place in the transformer's output.
const annotationNumber = "fission-krm.config.kubernetes.io/number"

func numbered(objects []fission.Object) []fission.Object {
	copies := make([]fission.Object, len(objects))
	for i, o := range objects {
		copies[i] = o.Clone()
		copies[i].SetAnnotation(annotationNumber, strconv.Itoa(i))
	}
	return copies
}

// content returns an object without the notes of kustomize.
func content(o fission.Object) fission.Object {
	bare := o.Clone()
	for key := range node.Entries(o.Node, "metadata", "annotations") {
		if deployer.IsHostAnnotation(key.Value) {
			bare.SetAnnotation(key.Value, "")
		}
	}
	return bare
}

func areAlike(a, b fission.Object) bool {
	return node.Canonical(content(a).Node) == node.Canonical(content(b).Node)
}

func byIdentity(objects []fission.Object, identity func(fission.Object) fission.ID) map[fission.ID]fission.Object {
	index := make(map[fission.ID]fission.Object, len(objects))
	for _, o := range objects {
		index[identity(o)] = o
	}
	return index
}

func firstDifference(want, got []fission.Object) error {
	wanted, printed := byIdentity(want, fission.Object.ID), byIdentity(got, fission.Object.ID)
	for _, o := range got {
		if wanted[o.ID()].Node == nil {
			return fmt.Errorf("%s would be deployed by itself, with no check", o)
		}
	}
	for _, o := range want {
		if other := printed[o.ID()]; other.Node == nil || !areAlike(o, other) {
			return fmt.Errorf("%s would not be as `fission-krm render` prints it", o)
		}
	}
	return nil
}

// amended returns the output with the content that each object must have in the end, under the name that it has now.
func amended(output, want, got []fission.Object) []fission.Object {
	unhashed := func(o fission.Object) fission.ID { return o.ID().WithName(o.StableName()) }
	wanted, renamed := byIdentity(want, fission.Object.ID), byIdentity(want, unhashed)
	output = slices.Clone(output)
	for _, printed := range got {
		i, err := strconv.Atoi(printed.Annotation(annotationNumber))
		if err != nil || i < 0 || i >= len(output) || output[i].Node == nil {
			continue // an overlay has added it
		}
		final := wanted[printed.ID()]
		if printed.Kind() == fission.Package { // a new builder gives it another hash
			final = cmp.Or(final, renamed[unhashed(printed)])
		}
		switch {
		case final.Node == nil && printed.Kind() == fission.Rollout: // its Function has been deleted
			output[i] = fission.Object{}
		case final.Node != nil && !areAlike(final, printed):
			output[i] = inPlaceOf(output[i], content(final))
		}
	}
	return slices.DeleteFunc(output, func(o fission.Object) bool { return o.Node == nil })
}

// inPlaceOf gives final the identity of own, and kustomize's notes on that.
func inPlaceOf(own, final fission.Object) fission.Object {
	hash := func(o fission.Object) string { return o.Annotation(fission.AnnotationHash) }
	name := strings.Replace(own.Name(), hash(own), hash(final), 1)
	node.Delete(final.Node, "metadata", "namespace")
	if own.Namespace() != "" {
		node.SetText(final.Node, own.Namespace(), "metadata", "namespace")
	}
	node.SetText(final.Node, name, "metadata", "name")
	for key, value := range node.Entries(own.Node, "metadata", "annotations") {
		if deployer.IsHostAnnotation(key.Value) {
			final.SetAnnotation(key.Value, value.Value)
		}
	}
	if name != own.Name() {
		kustomization.AddPreviousID(final, own.Name(), own.Namespace())
	}
	return final
}
