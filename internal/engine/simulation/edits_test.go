package simulation_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file has what users change in a project. An edit gets two functions of the draft, which may be the same, and
// any number. It returns what it has done in words, or "" if it does not apply.

type edit func(w *world, f, other *function, n int) string

func (w *world) fresh(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func setCode(kind code) edit {
	return func(w *world, f, _ *function, _ int) string {
		f.code, f.previous = code(w.fresh(string(kind))), ""
		return fmt.Sprintf("%s gets the code %s", f.name, f.code)
	}
}

func promote(kind code) edit {
	return func(w *world, f, _ *function, _ int) string {
		hasRoute := slices.ContainsFunc(f.triggers, isRoute)
		if f.isStable || !hasRoute || !f.codes()[0].is(good) {
			return ""
		}
		f.code, f.previous = code(w.fresh(string(kind))), f.codes()[0]
		return fmt.Sprintf("%s is promoted to %s with a weight of 50", f.name, f.code)
	}
}

func finishPromotion(_ *world, f, _ *function, _ int) string {
	if f.previous == "" {
		return ""
	}
	f.previous = ""
	return f.name + " is promoted to a weight of 100"
}

func setMaxScale(_ *world, f, _ *function, _ int) string {
	f.maxScale = 3 - f.maxScale
	return fmt.Sprintf("%s gets a maxScale of %d", f.name, f.maxScale)
}

func setImage(w *world, _, _ *function, _ int) string {
	w.draft.image = w.fresh("python")
	return "the runtime's image becomes " + w.draft.image
}

func setSecret(w *world, f, _ *function, _ int) string {
	f.secret = w.fresh(f.name + "-secret")
	return fmt.Sprintf("%s uses the Secret %s", f.name, f.secret)
}

func leaveSecret(w *world, f, _ *function, _ int) string {
	if f.secret == "" || w.head().function(f.name) == nil || w.head().function(f.name).secret != f.secret {
		return ""
	}
	w.draft.secrets, f.secret = append(w.draft.secrets, f.secret), ""
	return f.name + " stops using its Secret, which Git still declares"
}

func switchNaming(_ *world, f, _ *function, _ int) string {
	if f.previous != "" {
		return ""
	}
	f.isStable = !f.isStable
	return fmt.Sprintf("%s has a stable name: %t", f.name, f.isStable)
}

func switchApproval(w *world, _, _ *function, _ int) string {
	w.draft.needsApproval = !w.draft.needsApproval
	return fmt.Sprint("releases need an approval: ", w.draft.needsApproval)
}

func revert(w *world, _, _ *function, n int) string {
	commit := max(0, len(w.commits)-2-n%2)
	secrets := w.draft.secrets
	w.draft = w.commits[commit].clone()
	w.draft.secrets = secrets
	return fmt.Sprintf("the project is reverted to commit %d", commit)
}

func isRoute(t trigger) bool { return t.kind == fission.HTTPTrigger }

func addTrigger(kind fission.Kind) edit {
	return func(w *world, f, _ *function, _ int) string {
		name := w.fresh("t")
		methods := map[fission.Kind]string{fission.HTTPTrigger: get}[kind]
		f.triggers = append(f.triggers, trigger{kind, name, "/" + name, methods})
		return fmt.Sprintf("%s gets the %s %s", f.name, kind, name)
	}
}

// onTrigger edits one of a function's. A canary of `promote` needs a route, so that keeps its own.
func onTrigger(do func(w *world, f, other *function, i int) string) edit {
	return func(w *world, f, other *function, n int) string {
		if len(f.triggers) == 0 || f.previous != "" {
			return ""
		}
		return do(w, f, other, n%len(f.triggers))
	}
}

func dropTrigger(_ *world, f, _ *function, i int) string {
	name := f.triggers[i].name
	f.triggers = slices.Delete(f.triggers, i, i+1)
	return fmt.Sprintf("%s drops the trigger %s", f.name, name)
}

func changeAddress(w *world, f, _ *function, i int) string {
	f.triggers[i].address = w.fresh("/p")
	return fmt.Sprintf("the trigger %s of %s gets the address %s", f.triggers[i].name, f.name, f.triggers[i].address)
}

func takeForeignPath(w *world, f, _ *function, i int) string {
	if !isRoute(f.triggers[i]) || !w.rulesOnRoutes() || w.draft.has(func(t trigger) bool { return t.address == takenPath }) {
		return ""
	}
	f.triggers[i].address = takenPath
	return fmt.Sprintf("the trigger %s of %s gets a path that another namespace has", f.triggers[i].name, f.name)
}

func renameTrigger(w *world, f, _ *function, i int) string {
	name := f.triggers[i].name
	f.triggers[i].name = w.fresh("t")
	return fmt.Sprintf("the trigger %s of %s is renamed %s", name, f.name, f.triggers[i].name)
}

func moveTrigger(_ *world, f, other *function, i int) string {
	if f == other {
		return ""
	}
	t := f.triggers[i]
	f.triggers, other.triggers = slices.Delete(f.triggers, i, i+1), append(other.triggers, t)
	return fmt.Sprintf("the trigger %s moves from %s to %s", t.name, f.name, other.name)
}

func moveAddress(w *world, f, other *function, i int) string {
	if f == other {
		return ""
	}
	return renameTrigger(w, f, other, i) + ", and " + moveTrigger(w, f, other, i)
}

// onlyToAnotherTime gives no function two triggers with one schedule. Nothing would tell those apart.
func onlyToAnotherTime(move func(w *world, f, other *function, i int) string) edit {
	isDaily := func(t trigger) bool { return strings.HasSuffix(t.address, "daily") }
	return onTrigger(func(w *world, f, other *function, i int) string {
		stillRunsDaily := slices.ContainsFunc(w.live.list(fission.TimeTrigger), func(live *stored) bool {
			return api.RolloutOf(live.Object.Object) == other.name && isDaily(triggerOf(live))
		})
		if isDaily(f.triggers[i]) && (stillRunsDaily || slices.ContainsFunc(other.triggers, isDaily)) {
			return ""
		}
		return move(w, f, other, i)
	})
}

func swapPaths(_ *world, f, other *function, i int) string {
	j := slices.IndexFunc(other.triggers, isRoute)
	if f == other || j < 0 || !isRoute(f.triggers[i]) {
		return ""
	}
	one, another := &f.triggers[i], &other.triggers[j]
	one.address, another.address = another.address, one.address
	one.methods, another.methods = another.methods, one.methods
	return fmt.Sprintf("%s and %s swap paths", f.name, other.name)
}

// splitMethods gives a path's POST to a trigger of its own.
func splitMethods(w *world, f, other *function, i int) string {
	if f.triggers[i].methods != getAndPost {
		return ""
	}
	added := trigger{fission.HTTPTrigger, w.fresh("t"), f.triggers[i].address, post}
	f.triggers[i].methods = get
	other.triggers = append(other.triggers, added)
	return fmt.Sprintf("POST %s moves from %s to the new trigger %s of %s", added.address, f.name,
		added.name, other.name)
}

// changeMethods takes POST from a trigger that has both. Any other gets both, in place of whichever had the other.
func changeMethods(w *world, f, _ *function, i int) string {
	t := &f.triggers[i]
	isRival := func(other trigger) bool { return other.address == t.address && other.name != t.name }
	switch {
	case !isRoute(*t):
		return ""
	case t.methods == getAndPost:
		t.methods = get
		return fmt.Sprintf("the trigger %s of %s drops POST", t.name, f.name)
	}
	for _, other := range w.draft.functions {
		if other.previous != "" && slices.ContainsFunc(other.triggers, isRival) {
			return ""
		}
	}
	t.methods = getAndPost
	t = new(*t) // since the slice is about to change
	for j := range w.draft.functions {
		w.draft.functions[j].triggers = slices.DeleteFunc(w.draft.functions[j].triggers, isRival)
	}
	return fmt.Sprintf("the trigger %s of %s gets both methods of %s", t.name, f.name, t.address)
}

func addFunction(w *world, f, _ *function, _ int) string {
	added := function{name: w.fresh("f"), code: code(w.fresh(string(good))), maxScale: 1, group: f.group}
	w.draft.functions = append(w.draft.functions, added)
	return "the function " + added.name + " is added"
}

func renameFunction(w *world, f, _ *function, n int) string {
	name := f.name
	f.name, w.wasShared = w.fresh("f"), true
	if n%2 == 0 {
		return fmt.Sprintf("%s is renamed %s", name, f.name)
	}
	for i := range f.triggers {
		f.triggers[i].name = w.fresh("t")
	}
	return fmt.Sprintf("%s is renamed %s, and so are its triggers", name, f.name)
}

func removeFunction(w *world, f, _ *function, _ int) string {
	name := f.name
	if len(w.draft.functions) == 1 {
		return ""
	}
	w.draft.functions = slices.DeleteFunc(w.draft.functions, func(other function) bool { return other.name == name })
	return name + " is removed"
}

func removeProject(w *world, _, _ *function, _ int) string {
	w.draft.functions, w.draft.secrets = nil, nil
	return "the project is deleted"
}
