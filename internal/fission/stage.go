package fission

import (
	"cmp"
	"slices"
)

// Stage is a part of a rollout. Serve is applied only once every Package of Build is built.
type Stage string

// The stages.
const (
	Build Stage = "build"
	Serve Stage = "serve"
)

// Split returns the objects of each stage, in the order to apply them.
// Build holds Namespaces, declared Environments with what they refer to, and Packages.
func Split(objects []Object) (build, serve []Object) {
	declared := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool {
		return o.Kind() != Environment || o.IsEnvironmentCopy()
	})
	needed := map[Object]bool{}
	for _, o := range slices.Concat(declared, Referred(objects, declared)) {
		needed[o] = true
	}
	for _, o := range Sorted(objects) {
		chosen := Stage(o.Annotation(AnnotationStage))
		early := o.Kind() == Namespace || o.Kind() == Package || needed[o]
		if chosen == Build || early && chosen == "" {
			build = append(build, o)
		} else {
			serve = append(serve, o)
		}
	}
	return build, serve
}

// PackageWave is that of builds, and TriggerWave is the last.
const (
	PackageWave = 2
	TriggerWave = 4
)

// Wave numbers the steps of a rollout: 1 for Environments, 2 for Packages, 3 for
// Functions, 4 for the rest of Fission's kinds, and 0 for what is not Fission's.
func (o Object) Wave() int {
	if !o.IsFission() {
		return 0
	}
	if i := slices.Index([]Kind{Environment, Package, Function}, o.Kind()); i >= 0 {
		return i + 1
	}
	return TriggerWave
}

// Sorted returns the objects with each after those it may refer to, and otherwise in the order given.
func Sorted(objects []Object) []Object {
	type ranked struct {
		Object
		rank int
	}
	all := make([]ranked, len(objects))
	for i, o := range objects {
		all[i] = ranked{o, o.Wave()}
		switch o.Kind() {
		case Namespace, CRD:
			all[i].rank = -1
		case CanaryConfig:
			all[i].rank++
		}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	sorted := make([]Object, len(all))
	for i, r := range all {
		sorted[i] = r.Object
	}
	return sorted
}
