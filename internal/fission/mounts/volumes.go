package mounts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file gives each release its own data at a path that has no hash. Fission cannot, so the pod does.

// annotationUnhashed lists, as KIND/NAME, the mounts of a Function that its code reads without kustomize's hash.
const annotationUnhashed = "fission-krm.dev/unhashed-mounts"

// volumePrefix starts the name of each volume that AddVolumes adds.
const volumePrefix = "fission-krm-"

// MarkUnhashed asks the engine to put the mount at the path without its hash too.
func (m Mount) MarkUnhashed() {
	marked := append(text.SplitList(m.Function.Annotation(annotationUnhashed)), string(m.To)+"/"+m.Name())
	slices.Sort(marked)
	m.Function.SetAnnotation(annotationUnhashed, strings.Join(slices.Compact(marked), ","))
}

// AddVolumes has an Environment mount what is marked on a Function. It reports whether there is any.
func AddVolumes(env, fn fission.Object) (hasAdded bool) {
	marked, hasDirectory := text.SplitList(fn.Annotation(annotationUnhashed)), map[string]bool{}
	for i, link := range LinksOf(fn) {
		at := slices.IndexFunc(marked, func(mark string) bool {
			kind, name, _ := strings.Cut(mark, "/")
			return kind == string(link.To) && strings.Contains(link.Name(), name) // a deployer may add a prefix
		})
		if at < 0 {
			continue
		}
		_, hashed, _ := strings.Cut(marked[at], "/")
		name, _ := fission.CutKustomizeHash(hashed)
		path := Path{topOf(link.To), fn.Namespace(), name}
		// The container runtime would make the directory above it for root alone, and the fetcher writes there.
		if directory := "/" + path.Top + "/" + path.Namespace; !hasDirectory[directory] {
			hasDirectory[directory] = true
			mount := addVolume(env, path.Top, directory, node.F("emptyDir", node.Map()))
			node.Append(fetcherOf(env), node.Clone(mount), "volumeMounts")
		}
		source := node.F("configMap", node.Map(node.S("name", link.Name())))
		if link.To == fission.Secret {
			source = node.F("secret", node.Map(node.S("secretName", link.Name())))
		}
		addVolume(env, fmt.Sprint(path.Top, "-", i), path.String(), source)
	}
	return len(hasDirectory) > 0
}

func addVolume(env fission.Object, name, path string, source node.Field) (mount *node.Node) {
	node.Append(env.Spec(), node.Map(node.S("name", volumePrefix+name), source), "runtime", "podspec", "volumes")
	mount = node.Map(node.S("name", volumePrefix+name), node.S("mountPath", path))
	node.Default(env.Spec(), node.String(""), "runtime", "container", "name") // which keeps the name that Fission gives
	node.Append(env.Spec(), mount, "runtime", "container", "volumeMounts")
	return mount
}

func isFetcher(container *node.Node) bool { return node.Text(container, "name") == "fetcher" }

func fetcherOf(env fission.Object) *node.Node {
	containers := node.Items(env.Spec(), "runtime", "podspec", "containers")
	if i := slices.IndexFunc(containers, isFetcher); i >= 0 {
		return containers[i]
	}
	fetcher := node.Map(node.S("name", "fetcher"))
	node.Append(env.Spec(), fetcher, "runtime", "podspec", "containers")
	return fetcher
}

// WithoutVolumes returns a copy of an Environment without what AddVolumes has added.
func WithoutVolumes(env fission.Object) fission.Object {
	env = env.Clone()
	isOurs := func(n *node.Node) bool { return strings.HasPrefix(node.Text(n, "name"), volumePrefix) }
	runtime := node.Get(env.Spec(), "runtime")
	if !slices.ContainsFunc(node.Items(runtime, "podspec", "volumes"), isOurs) {
		return env
	}
	node.DeleteItems(runtime, isOurs, "podspec", "volumes")
	node.DeleteItems(runtime, isOurs, "container", "volumeMounts")
	node.DeleteItems(fetcherOf(env), isOurs, "volumeMounts")
	hasOnlyAName := func(container *node.Node) bool { return len(container.Content) == 2 }
	isBareFetcher := func(container *node.Node) bool { return isFetcher(container) && hasOnlyAName(container) }
	node.DeleteItems(runtime, isBareFetcher, "podspec", "containers")
	node.DeleteIfEmpty(runtime, "podspec")
	if container := node.Get(runtime, "container"); hasOnlyAName(container) && node.Text(container, "name") == "" {
		node.Delete(runtime, "container")
	}
	return env
}
