// Package transform holds the steps that change plain Fission objects, wherever they came from.
// Each is a struct with one method, and has a table of cases under testdata.
package transform

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Namespaces gives every new object and every nested reference its namespace, and drops what is declared twice.
type Namespaces struct {
	// Forced, if set, moves every object. Otherwise those that name none get Default.
	Forced, Default string
	// IsHostDefault means that Default comes from the host, and not from the config.
	IsHostDefault bool
}

// Apply implements model.Step.
func (n Namespaces) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.All {
		switch {
		case !o.IsFission() && o.Generator() == "":
		case n.Forced != "":
			o.Move(n.Forced)
		case !o.IsInput():
			o.InHostNamespace = n.IsHostDefault && o.Namespace() == ""
			o.SetNamespace(cmp.Or(o.Namespace(), n.Default), nil)
		case o.Namespace() != "":
			former := kustomization.List(o.Object, kustomization.PreviousNamespaces)
			o.SetNamespace(o.Namespace(), func(old string) bool { return slices.Contains(former, old) })
		}
	}
	dropDuplicates(s)
	return nil
}

func dropDuplicates(s *model.Set) {
	declared := make(map[fission.ID]*model.Object, len(s.All))
	for _, o := range s.All {
		key := o.ID().WithName(o.LockName())
		first := declared[key]
		if first == nil && o.Prefix+o.Suffix == "" && !o.IsEnvironmentCopy() {
			declared[key] = o
		}
		if first == nil || o.IsInput() {
			continue
		}
		fix := "rename one"
		if first.IsInput() && first.Generator() != "" {
			fix += fmt.Sprintf(", or if this config used to be called %q, delete what it generated under that name",
				first.Generator())
		}
		s.Problems.Errorf(o.At, "%s is already declared by %s; %s", o, cmp.Or(first.At.String(), "an input object"),
			fix)
		o.Dropped = true
	}
}
