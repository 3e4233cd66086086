// Package envcopy makes copies of Environments. Fission reads a runtime's image and variables only from an Environment,
// and restarts every pod when that changes. So whatever must not reach all of its Functions at once goes into a copy,
// which is named for its content and never changes.
//
// Rendering makes one for a function's own variables, and for a function that a lock keeps on an earlier Environment.
// The engine makes one for each release. A rendered copy stays inside its FissionRollout, so a cluster gets only the
// engine's.
package envcopy

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Use says what a copy is for.
type Use struct {
	// Executor is that of its Functions. If it is empty, they may have any, and the pool stays as it is declared.
	Executor fission.Executor
	// IsPrivate means that it is likely to be one function's alone, so that one spare pod is enough.
	IsPrivate bool
	// Builds means that source is built on it, as well as run.
	Builds bool
}

// Make turns an Environment into a copy of itself, in place. rename must give it the name for its content, and may
// first add to that. A container that has one of the Environment's names gets the new one, and until then the first of
// them, so that a hash need not depend on a prefix.
func Make(env fission.Object, use Use, names []string, rename func()) {
	if !use.Builds {
		node.Delete(env.Spec(), "builder")
	}
	if use.Executor != "" {
		node.Set(env.Spec(), node.Int(use.poolSize(node.Number(env.Spec(), "poolsize"))), "poolsize")
	}
	containers := ownContainers(env, names)
	rename()
	for _, container := range containers {
		container.Rename(env.Name())
	}
}

func (u Use) poolSize(declared int) int {
	switch {
	case u.Executor != fission.Poolmgr:
		return 0
	case u.IsPrivate:
		return 1
	}
	return max(1, declared)
}

// ownContainers returns the names of those that are named for an Environment, and gives them the first of its names.
func ownContainers(env fission.Object, names []string) (links []fission.Link) {
	for _, link := range env.Links() {
		if link.Self && slices.Contains(names, link.Name()) {
			link.Rename(names[0])
			links = append(links, link)
		}
	}
	return links
}

// Common returns an Environment without all that Make may change, to compare a copy with its original.
func Common(env fission.Object, names ...string) fission.Object {
	env = env.Clone()
	node.Delete(env.Spec(), "builder")
	node.Delete(env.Spec(), "poolsize")
	ownContainers(env, names)
	return env
}
