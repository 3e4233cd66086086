package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// logLines is how much of a log is searched, and shown.
const logLines = rollout.KeptLogLines

// findFailure returns an *Error if one of the pods has failed to load the code, and ends that pod: Fission would go on
// trying for half a minute.
func (c *check) findFailure(ctx context.Context, pods []corev1.Pod) error {
	for _, p := range pods {
		if kube.Exits(p) > 0 && !kube.IsEnding(p) && !c.OnlyWarms && !c.IsServing &&
			c.Function.Executor() != fission.Container {
			return c.exited(ctx, p)
		}
		if kube.IsServing(p) || c.Function.Executor() == fission.Container || c.hasSeen[p.UID] {
			continue
		}
		fetched := FetcherError(ctx, c.Client, p)
		if fetched == "" {
			if failure := c.noteDropped(p); failure != nil {
				return failure
			}
			continue
		}
		if strings.HasSuffix(fetched, context.Canceled.Error()) { // the request has timed out, which shows nothing
			c.hasSeen[p.UID] = true
			continue
		}
		log := runtimeLog(ctx, c.Client, p)
		failure := causeOf(c.Function.Object, fetched, log, c.runtime)
		failure.Log, c.hasSeen[p.UID] = log, true
		if err := c.Client.DeletePod(ctx, p, time.Second); kubeapi.IgnoreForbidden(err) != nil {
			return err
		}
		return failure
	}
	return nil
}

// noteDropped fails once poolmgr has ended several pods without asking them to load anything. It does that if a Secret
// or a ConfigMap is missing, and says so only in its own log.
func (c *check) noteDropped(p corev1.Pod) *Error {
	const enough = 3
	if !kube.IsEnding(p) || c.Function.Executor() != fission.Poolmgr || p.Annotations["svcHost"] != "" {
		return nil
	}
	c.dropped[p.UID] = true
	if len(c.dropped) < enough {
		return nil
	}
	maps.Copy(c.hasSeen, c.dropped)
	clear(c.dropped)
	const cause = "Fission ends each of its pods before loading the code; "
	return &Error{Cause: cause + adviceOnMounts(c.Function.Object), IsTransient: true}
}

// adviceOnMounts names a Function's Secrets and ConfigMaps, since Fission does not say which of them it lacks.
func adviceOnMounts(fn fission.Object) string {
	var needed []string
	for _, id := range fn.Targets() {
		if id.Kind == fission.Secret || id.Kind == fission.ConfigMap {
			needed = append(needed, id.String())
		}
	}
	if len(needed) == 0 {
		return "see the log of its executor"
	}
	return "check that it can find " + text.List(needed)
}

// FetcherError returns why a pod's fetcher has failed to load its function, or "". Only its log says so.
func FetcherError(ctx context.Context, c *kubeapi.Client, p corev1.Pod) string {
	return fetcherErrorIn(c.Log(ctx, p, kubeapi.LogOptions{Container: kube.FetcherContainer, Lines: logLines}))
}

func fetcherErrorIn(log string) (failure string) {
	for line := range strings.Lines(log) {
		var entry struct {
			Message string `json:"msg"`
			Error   string `json:"error"`
		}
		if json.Unmarshal([]byte(line), &entry) == nil && strings.HasPrefix(entry.Message, "error specializing") {
			failure = cmp.Or(entry.Error, entry.Message)
		}
	}
	return failure
}

// causeOf words a failure to load, from the fetcher's error and the runtime's log.
func causeOf(fn fission.Object, fetched, log string, runtime runtimes.Runtime) *Error {
	switch {
	case strings.Contains(fetched, "is a symlink; refusing to extract"):
		cure := "have the build copy the link's target, or remove it"
		if strings.Contains(fetched, "node_modules/.bin/") {
			cure = "put the line `bin-links=false` in an .npmrc beside package.json"
		}
		return &Error{Cause: fetched + "; " + cure}
	case strings.HasPrefix(fetched, "error fetching secrets/configs"):
		return &Error{Cause: fetched + "; " + adviceOnMounts(fn), IsTransient: true}
	case strings.HasPrefix(fetched, "error fetching"), strings.HasPrefix(fetched, "error getting package"):
		// The code has not even got there.
		return &Error{Cause: fetched, IsTransient: true}
	}
	cause := text.LastError(log)
	switch {
	case !runtime.IsNode:
	case strings.Contains(cause, "Cannot find module '/userfunc/"):
		cause = "Fission's Node runtime hides why; look for a syntax error, a dependency that is missing, or an " +
			"entry point that names no file"
	case cause == "" && strings.Contains(log, "user code loaded"):
		cause = "the file does not export the function that the entry point names"
	}
	return &Error{Cause: "its code does not load: " + cmp.Or(cause, text.LastLine(log), fetched)}
}

func runtimeLog(ctx context.Context, c *kubeapi.Client, p corev1.Pod) string {
	options := kubeapi.LogOptions{Container: kube.RuntimeContainer(p), Lines: logLines, Previous: kube.Exits(p) > 0}
	log := c.Log(ctx, p, options)
	if log == "" && options.Previous { // it has not been restarted yet
		options.Previous = false
		log = c.Log(ctx, p, options)
	}
	return log
}

func (c *check) exited(ctx context.Context, p corev1.Pod) error {
	log := runtimeLog(ctx, c.Client, p)
	return &Error{Cause: withCause("its process exits after it has started", log), Log: log}
}

// wrongAnswer ends a sentence with an answer, and with what the log says if that is an error.
func (c *check) wrongAnswer(ctx context.Context, got Answer, start string) error {
	if err := c.checkNoneHasExited(ctx); err != nil && !c.OnlyWarms {
		return err
	}
	if got.cure != "" {
		return c.Router.unreachable(got.String(), got.cure)
	}
	failure := &Error{Cause: start + " " + got.String(), IsTransient: got.Status == 0}
	pods, _ := c.pods(ctx) // the answer says enough without a log
	if i := slices.IndexFunc(pods, kube.IsServing); i >= 0 {
		failure.Log = runtimeLog(ctx, c.Client, pods[i])
	}
	if got.Status >= http.StatusInternalServerError {
		failure.Cause = withCause(failure.Cause, failure.Log)
	}
	return failure
}

func withCause(sentence, log string) string {
	return strings.TrimSuffix(sentence+": "+text.LastError(log), ": ")
}
