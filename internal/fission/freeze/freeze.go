// Package freeze knows which changes leave a running Function on its old code for good.
//
// Fission puts a Function's labels, and its Environment's name and labels, into the selector of its
// Deployment. That cannot change, so Fission skips every later update, with only a line in its log.
package freeze

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Release is a Function with its Environment. That is the zero Object if it is not known.
type Release struct{ Function, Environment fission.Object }

// Cause says which change would freeze a Function that keeps its name, or "" if none would.
func Cause(before, after Release) string {
	executor := before.Function.Executor()
	oldName, newName := environmentName(before.Function), environmentName(after.Function)
	switch {
	case executor == fission.Poolmgr || executor != after.Function.Executor():
	case labels(before.Function) != labels(after.Function):
		return "its labels would change"
	case executor != fission.Newdeploy:
	case oldName != newName:
		return fmt.Sprintf("it would move from Environment %s to %s", oldName, newName)
	case before.Environment.Node != nil && after.Environment.Node != nil &&
		labels(before.Environment) != labels(after.Environment):
		return fmt.Sprintf("the labels of its Environment %s would change", oldName)
	}
	return ""
}

func environmentName(fn fission.Object) string { return node.Text(fn.Spec(), "environment", "name") }

func labels(o fission.Object) string {
	return node.Canonical(cmp.Or(node.Get(o.Node, "metadata", "labels"), node.Map()))
}

// Has reports whether a Function is frozen now, by the selector of its Deployment.
func Has(now Release, selector map[string]string) bool {
	isNewdeploy := now.Function.Executor() == fission.Newdeploy
	if isNewdeploy && (now.Environment.Node == nil || selector["environmentUid"] == "") {
		return false // it has worse problems, or its executor has just changed
	}
	wanted, owners := map[string]string{}, []fission.Object{now.Function}
	for _, key := range []string{"executorType", "functionName", "functionNamespace", "functionUid"} {
		wanted[key] = selector[key]
	}
	if env := now.Environment; isNewdeploy {
		wanted["environmentName"], wanted["environmentNamespace"] = env.Name(), env.Namespace()
		wanted["environmentUid"], owners = node.Text(env.Node, "metadata", "uid"), []fission.Object{env, now.Function}
	}
	for _, o := range owners {
		for key, value := range node.Entries(o.Node, "metadata", "labels") {
			wanted[key.Value] = value.Value
		}
	}
	return !maps.Equal(wanted, selector)
}
