package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/text"
)

const (
	// builderDelay is how long Fission may take to replace a builder after a change to the Environment's spec.
	builderDelay = 4 * time.Second
	// builderPatience is how long a builder may be unable to start.
	builderPatience = 90 * time.Second
	// quietRebuilds is how often a build is tried again before that counts as a failure: for about two minutes.
	quietRebuilds = 6
)

// awaitBuild reports whether a Function's Package is ready to load. Fission fails for good on a Function that comes
// before its build.
func (d *decider) awaitBuild(fn fission.Object) bool {
	id := fn.Refers(fission.Package)
	pkg := d.Objects[id]
	switch {
	case id.Name == "" || pkg != nil && pkg.IsBuilt():
		if d.Status.Failure != nil && d.Status.Failure.Reason == api.ReasonBuildFailed {
			d.Status.Failure, d.Status.Retries = nil, 0
		}
		return true
	case pkg == nil:
		return d.wait(api.Building, "%s does not exist yet", id)
	case pkg.BuildStatus() == "failed":
		return d.handleFailedBuild(pkg)
	case pkg.BuildStatus() == "pending":
		return d.awaitBuilder(pkg)
	case pkg.BuildStatus() == "" && d.isDue(d.Status.Since.Add(builderDelay)):
		return d.wait(api.Building, "%s has no status yet; is Fission's builder manager watching this namespace?", id)
	}
	return d.wait(api.Building, "%s is being built", id)
}

func (d *decider) handleFailedBuild(pkg *kube.Object) bool {
	cause, mayPass := causeOfFailedBuild(pkg.BuildLog())
	isAsked := d.Status.LastHandledReconcileAt != d.Rollout.Annotations[api.AnnotationRetry]
	if isAsked || mayPass && (d.Status.Retries == 0 || d.isDue(d.nextAttempt(2*time.Second))) {
		d.countAttempt()
		d.act(Action{Verb: Rebuild, Live: pkg, Reason: "it is built again, after: " + cause})
	}
	if isAsked || mayPass && d.Status.Retries <= quietRebuilds {
		return d.wait(api.Building, "%s is built again, after: %s", pkg.ID(), cause)
	}
	return d.fail(api.Failure{
		Reason: api.ReasonBuildFailed, Message: fmt.Sprintf("%s failed to build: %s", pkg.ID(), cause),
		MayPass: mayPass,
	})
}

// causeOfFailedBuild returns the line of a build log that says most, and whether it is Fission that has failed, and
// not the build. The log is all that Fission keeps of either.
func causeOfFailedBuild(log string) (cause string, mayPass bool) {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	last := lines[len(lines)-1]
	isFissions := func(start string) bool { return strings.HasPrefix(last, start) }
	mayPass = slices.ContainsFunc([]string{
		"environment does not exist", "error getting environment", "error fetching source package",
		"error getting function list", "error updating function package", "Error uploading deployment package",
		"Error building deployment package: Post ", // its builder has gone
	}, isFissions)
	if mayPass || len(lines) == 1 {
		return cmp.Or(last, "it has no log"), mayPass
	}
	own := slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(strings.ToLower(line), "error building") || strings.HasPrefix(line, "error waiting for")
	})
	return cmp.Or(text.LastError(strings.Join(own, "\n")), text.LastLine(strings.Join(own, "\n")), last), false
}

func (d *decider) awaitBuilder(pkg *kube.Object) bool {
	id := pkg.Refers(fission.Environment)
	env, builder := d.Objects[id], d.Builders[id]
	d.decideAfter(2 * time.Second) // nothing tells us of builders
	since := d.Status.Since.Time
	if d.Status.Retries > 0 {
		since = d.Status.RetriedAt.Time
	}
	_, trouble, isFinal := kube.TroubleOfAll(builder.Pods)
	switch {
	case env == nil:
		return d.wait(api.Building, "%s does not exist yet", id)
	case !builderstamp.HasBuilder(env.Object):
		return d.fail(api.Failure{Reason: api.ReasonBuildFailed, Message: fmt.Sprintf("%s has no builder, so %s is "+
			"never built; give it a builder image, or use `deployment` for code that is ready to run", id, pkg.ID())})
	case builder.IsLost && !builder.IsBusy && d.isDue(since.Add(builderDelay)):
		d.countAttempt()
		d.act(Action{
			Verb: RestartBuilder, Live: env,
			Reason: "its builder is restarted, since a change of labels or annotations had stopped builds",
		})
	case trouble != "" && (isFinal || d.isDue(since.Add(builderPatience))):
		return d.fail(api.Failure{Reason: api.ReasonBuildFailed,
			Message: fmt.Sprintf("the builder of %s: %s", id, trouble)})
	case trouble != "":
		return d.wait(api.Building, "the builder of %s: %s", id, trouble)
	}
	return d.wait(api.Building, "%s waits for its builder", pkg.ID())
}
