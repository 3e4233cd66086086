package control

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fission-krm/fission-krm/internal/engine/api"
)

// News is a change of a status that is worth an Event.
type News struct {
	Reason, Message string
	// IsVerdict means that a release has ended, well or badly.
	IsWarning, IsVerdict bool
}

// NewsOf returns one for each verdict, each release that waits for an approval, each step of a canary, each release
// that drops a route with requests, and each that starts to do badly after it has passed.
func NewsOf(before, now api.Status) (all []News) {
	if now.Dropped != "" && (before.Dropped == "" || now.Target != before.Target) {
		message := "its new release drops " + now.Dropped
		all = append(all, News{Reason: "RouteDropped", Message: message, IsWarning: true})
	}
	failing := meta.FindStatusCondition(now.Conditions, api.ConditionFailing)
	if failing != nil && meta.FindStatusCondition(before.Conditions, api.ConditionFailing) == nil {
		all = append(all, News{Reason: failing.Reason, Message: failing.Message, IsWarning: true})
	}
	isNews := now.Phase != before.Phase || now.Target != before.Target
	switch {
	case now.Phase == api.Failed && (isNews || now.Message != before.Message):
		isFirst := isNews || before.Failure == nil || !before.Failure.IsProvisional // else it is the review's outcome
		return append(all, News{Reason: now.Failure.Reason, Message: now.Message, IsWarning: true, IsVerdict: isFirst})
	case now.Phase == api.Ready && isNews:
		message := strings.TrimSuffix(now.Serving+" serves; "+now.Message, "; ")
		return append(all, News{Reason: string(now.Phase), Message: message, IsVerdict: true})
	case now.Phase == api.Waiting && isNews:
		return append(all, News{Reason: string(now.Phase), Message: now.Message})
	case now.Weight > before.Weight:
		message := fmt.Sprintf("its new release has %d%% of the traffic", now.Weight)
		return append(all, News{Reason: "Canary", Message: message})
	}
	return all
}
