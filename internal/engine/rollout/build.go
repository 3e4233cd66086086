package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const (
	// builderDelay is how long Fission may take to replace a builder after a change to the Environment's spec.
	builderDelay = 4 * time.Second
	// builderPatience is how long a builder may be unable to start.
	builderPatience = 90 * time.Second
	// quietRebuilds is how often a build is tried again before that counts as a failure: for about two minutes.
	quietRebuilds = 6
)

// awaitBuild reports whether a revision's Package is ready to load. Fission fails for good on a Function that comes
// before its build.
func (d *decider) awaitBuild(rev *ledger.Revision) bool {
	id := d.releases[rev.Number].Function.Refers(fission.Package)
	pkg := d.Objects[id]
	isBuilt := id.Name == "" || pkg != nil && pkg.IsBuilt()
	if rev.Failure != nil && rev.Failure.Reason == api.ReasonBuildFailed && (isBuilt || !rev.Failure.IsTransient) {
		if rev.Failure = nil; isBuilt { // else it is found again below, if it still holds
			rev.Retries = 0
		}
	}
	switch {
	case isBuilt:
		if rev.Failure == nil {
			rev.Log = ""
		}
		return true
	case pkg == nil:
		d.wait(rev, api.Building, "%s does not exist yet", id)
	case pkg.BuildStatus() == "failed":
		d.handleFailedBuild(rev, pkg)
	case pkg.BuildStatus() == "pending":
		d.awaitBuilder(rev, pkg)
	case pkg.BuildStatus() == "" && d.isDue(rev.CreatedAt.Add(builderDelay)):
		d.wait(rev, api.Building, "%s has no status yet; is Fission's builder manager watching this namespace?", id)
	default:
		d.showBuild(rev, pkg, "is being built")
	}
	return false
}

// showBuild goes on saying why the last attempt has failed, since Fission forgets that as soon as it starts the next.
func (d *decider) showBuild(rev *ledger.Revision, pkg *kube.Object, state string) {
	if rev.Log != "" {
		cause, _ := causeOfFailedBuild(rev.Log)
		state = "is built again, after: " + cause
	}
	d.wait(rev, api.Building, "%s %s", pkg.ID(), state)
}

func (d *decider) handleFailedBuild(rev *ledger.Revision, pkg *kube.Object) {
	cause, isTransient := causeOfFailedBuild(pkg.BuildLog())
	if d.isRetried || isTransient && (rev.Retries == 0 || d.isDue(nextAttempt(rev, 2*time.Second))) {
		d.countAttempt(rev)
		d.act(Action{Verb: Rebuild, Live: pkg, Reason: "it is built again, after: " + cause})
	}
	if keepLog(rev, pkg.BuildLog()); d.isRetried || isTransient && rev.Retries <= quietRebuilds {
		d.showBuild(rev, pkg, "is built again")
		return
	}
	rev.Failure = &api.Failure{
		Reason: api.ReasonBuildFailed, Message: fmt.Sprintf("%s failed to build: %s", pkg.ID(), cause),
		IsTransient: isTransient,
	}
}

// causeOfFailedBuild returns the line of a build log that says most, and whether it is Fission that has failed, and
// not the build. The log is all that Fission keeps of either.
func causeOfFailedBuild(log string) (cause string, isTransient bool) {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	last := lines[len(lines)-1]
	isFissions := func(start string) bool { return strings.HasPrefix(last, start) }
	isTransient = slices.ContainsFunc([]string{
		"environment does not exist", "error getting environment", "error fetching source package",
		"error getting function list", "error updating function package", "Error uploading deployment package",
		"Error building deployment package: Post ", // its builder has gone
	}, isFissions)
	if isTransient || len(lines) == 1 {
		return cmp.Or(last, "it has no log"), isTransient
	}
	own := slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(strings.ToLower(line), "error building") || strings.HasPrefix(line, "error waiting for")
	})
	return cmp.Or(text.LastError(strings.Join(own, "\n")), text.LastLine(strings.Join(own, "\n")), last), false
}

func (d *decider) awaitBuilder(rev *ledger.Revision, pkg *kube.Object) {
	id := pkg.Refers(fission.Environment)
	env, builder := d.Objects[id], d.Builders[id]
	d.DecideAfter(2 * time.Second) // nothing tells us of builders
	since := rev.CreatedAt
	if rev.Retries > 0 {
		since = rev.RetriedAt
	}
	trouble := builder.Trouble()
	switch {
	case env == nil:
		d.wait(rev, api.Building, "%s does not exist yet", id)
	case !builderstamp.HasBuilder(env.Object):
		rev.Failure = &api.Failure{Reason: api.ReasonBuildFailed, Message: fmt.Sprintf("%s has no builder, so %s is "+
			"never built; give it a builder image, or use `deployment` for code that is ready to run", id, pkg.ID())}
	case builder.IsLost && !builder.IsBusy && d.isDue(since.Add(builderDelay)):
		d.countAttempt(rev)
		d.act(Action{
			Verb: RestartBuilder, Live: env,
			Reason: "its builder is restarted, since a change of labels or annotations had stopped builds",
		})
	case trouble.Why != "" && (trouble.IsFinal || d.isDue(since.Add(builderPatience))):
		rev.Failure = &api.Failure{Reason: api.ReasonBuildFailed,
			Message: fmt.Sprintf("the builder of %s: %s", id, trouble)}
	case trouble.Why != "":
		d.wait(rev, api.Building, "the builder of %s: %s", id, trouble)
	}
	d.showBuild(rev, pkg, "waits for its builder")
}
