package kustomization

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file says how the kustomizations of one build lie on each other. All directories are real and absolute.

// directories returns those among some lists of the kustomization in dir.
func directories(root *source.Root, dir string, lists ...string) (parts []string) {
	for _, entry := range Entries(root, dir, lists...) {
		target, info, err := root.Resolve(filepath.Join(dir, entry))
		if err == nil && info.IsDir() {
			parts = append(parts, target)
		}
	}
	return parts
}

// Levels returns dir, and the directories of all that its kustomization builds on.
func Levels(root *source.Root, dir string) []string {
	return levelsUntil(root, dir, func(string) bool { return false })
}

// levelsUntil is Levels, without what lies only below those at which it is to stop.
func levelsUntil(root *source.Root, dir string, stopsAt func(dir string) bool) []string {
	levels := []string{dir}
	for i := 0; i < len(levels); i++ {
		if stopsAt(levels[i]) {
			continue
		}
		for _, part := range directories(root, levels[i], "resources", "bases", "components") {
			if !slices.Contains(levels, part) {
				levels = append(levels, part)
			}
		}
	}
	return levels
}

// Above returns the levels of the build of top that have dir below them.
func Above(root *source.Root, top, dir string) []string {
	return slices.DeleteFunc(Levels(root, top), func(level string) bool {
		return level == dir || !slices.Contains(Levels(root, level), dir)
	})
}

// IsFolded reports whether, in the build of top, all that is generated in dir meets a FissionRolloutTransformer.
func IsFolded(root *source.Root, top, dir string) bool {
	return foldsAfter(root, dir, "") || IsFoldedLater(root, top, dir)
}

// IsFoldedLater is IsFolded for all that leaves dir.
func IsFoldedLater(root *source.Root, top, dir string) bool {
	unfolded := levelsUntil(root, top, func(level string) bool { return foldsAfter(root, level, dir) })
	return !slices.Contains(unfolded, dir)
}

// foldsAfter reports whether the kustomization in dir, or a Component of it, lists such a transformer that runs after
// one of the levels below it.
func foldsAfter(root *source.Root, dir, below string) bool {
	for _, component := range slices.Backward(directories(root, dir, "components")) {
		if slices.Contains(Levels(root, component), below) {
			break
		}
		if ListsRolloutTransformer(root, component) {
			return true
		}
	}
	return ListsRolloutTransformer(root, dir)
}

// ListsRolloutTransformer reports whether the kustomization in dir does.
func ListsRolloutTransformer(root *source.Root, dir string) bool {
	_, isListed := TransformersAfterFolding(root, dir)
	return isListed
}

// TransformersAfterFolding returns the entries that run after the FissionRolloutTransformer of the kustomization.
func TransformersAfterFolding(root *source.Root, dir string) (later []string, isListed bool) {
	entries := InRunningOrder(Entries(root, dir, "transformers"))
	for i, entry := range slices.Backward(entries) {
		if RolloutTransformer(root, dir, entry) != nil {
			return entries[i+1:], true
		}
	}
	return nil, false
}

// InRunningOrder sorts the entries of a list of plugins. kustomize runs those that are inline first.
func InRunningOrder(entries []string) []string {
	var inline, inFiles []string
	for _, entry := range entries {
		if InlineConfigs(entry) != nil {
			inline = append(inline, entry)
		} else {
			inFiles = append(inFiles, entry)
		}
	}
	return append(inline, inFiles...)
}

// OnlyGathers reports whether the kustomization in dir does nothing but list other kustomizations.
func OnlyGathers(root *source.Root, dir string) bool {
	for key := range node.Entries(Read(root, dir)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "resources", "bases"}, key.Value) {
			return false
		}
	}
	return len(directories(root, dir, "resources", "bases")) == len(Entries(root, dir, "resources", "bases"))
}

// CheckPatchesOnRollouts fails for a patch or a replacement that is aimed at a FissionRollout which the build of top
// is yet to make. It may be aimed at one that the build lists as a resource.
func CheckPatchesOnRollouts(root *source.Root, top string) error {
	levels := Levels(root, top)
	aims := slices.IndexFunc(levels, func(dir string) bool {
		k := Read(root, dir)
		changes := node.List()
		entries := Entries(root, dir, "transformers", "patchesStrategicMerge")
		for _, field := range []string{"patches", "patchesJson6902", "replacements"} {
			for _, change := range node.Items(k, field) {
				changes.Content = append(changes.Content, change)
				entries = append(entries, node.Text(change, "path"))
			}
		}
		return namesRollouts(changes) || anyNamesRollouts(root, dir, entries)
	})
	if aims < 0 || slices.ContainsFunc(levels, func(dir string) bool {
		return anyNamesRollouts(root, dir, Entries(root, dir, "resources", "bases"))
	}) {
		return nil
	}
	return fmt.Errorf("%s: a change is aimed at a FissionRollout, which is made only after all patches; aim it at "+
		"the Function, the trigger or the Environment, or put it under `rollout` in the %s",
		root.Display(Find(root, levels[aims])), config.Kind)
}

func anyNamesRollouts(root *source.Root, dir string, entries []string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		return entry != "" && namesRollouts(node.List(Configs(root, dir, entry)...))
	})
}

// namesRollouts looks at objects, and at the selectors of patches and replacements, but not into what they write.
func namesRollouts(n *node.Node) bool {
	if n == nil {
		return false
	}
	within := slices.Concat(node.Items(n), InlineConfigs(node.Text(n, "patch")))
	for _, key := range []string{"target", "replacements", "targets", "select"} {
		within = append(within, node.Get(n, key))
	}
	return selectsOnlyRollouts(n) || slices.ContainsFunc(within, namesRollouts)
}

// selectsOnlyRollouts takes the kind and the group for patterns, as kustomize does.
func selectsOnlyRollouts(n *node.Node) bool {
	if node.Text(n, "kind")+node.Text(n, "group") == "" {
		return false
	}
	selects := func(kind fission.Kind, group string) bool {
		matches := func(key, value string) bool {
			pattern, err := regexp.Compile("^(?:" + cmp.Or(node.Text(n, key), ".*") + ")$")
			return err == nil && pattern.MatchString(value)
		}
		return matches("kind", string(kind)) && matches("group", group)
	}
	return selects("FissionRollout", fission.OurGroup) && !selects(fission.Function, fission.Group)
}
