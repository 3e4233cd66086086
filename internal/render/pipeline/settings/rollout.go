package settings

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
)

// OfRollout returns a config's `rollout` as the engine takes it.
func OfRollout(r config.Rollout) api.Settings {
	s := ofJudging(r.Judging)
	s.Router = r.Router
	if ref := r.TokenSecretRef; ref != nil {
		s.TokenSecretRef = &api.SecretKey{Name: ref.Name, Key: ref.Key, Optional: ref.Optional}
	}
	return s
}

func ofJudging(j config.Judging) api.Settings {
	s := api.Settings{
		Approval: j.Approval, Observe: durationOf(j.Observe), MinRequests: j.MinRequests,
		MaxLatency: durationOf(j.MaxLatency), IgnoreStatus: j.IgnoreStatus,
	}
	if j.MaxErrorIncrease != nil {
		s.MaxErrorIncrease = strconv.FormatFloat(*j.MaxErrorIncrease, 'f', -1, 64)
	}
	if c := j.Canary; c != nil {
		s.Canary = &api.Canary{Steps: c.Steps, Interval: durationOf(c.Interval), OnLowTraffic: string(c.OnLowTraffic)}
	}
	return s
}

func durationOf(d *config.Duration) *metav1.Duration {
	if d == nil {
		return nil
	}
	return &metav1.Duration{Duration: time.Duration(*d)}
}

// setRollout writes on a Function how it is checked and judged.
func setRollout(fn fission.Object, s config.Settings) {
	api.AddSettings(fn, api.AnnotationSettings, ofJudging(s.Rollout))
	if s.Group != "" {
		fn.SetAnnotation(api.AnnotationGroup, s.Group)
	}
	switch {
	case s.Check == nil:
	case s.Check.Skip:
		fn.SetAnnotation(api.AnnotationCheck, "false")
	default:
		var requests []api.Request
		for _, c := range s.Check.Requests {
			requests = append(requests, api.Request{
				Method: string(c.Method), Path: c.Path, Headers: c.Headers, Body: c.Body, Status: c.Status,
				Contains: c.Contains, Timeout: c.Timeout,
			})
		}
		api.SetChecks(fn, requests)
	}
}
