package rollout

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file is about a release that has passed. Nothing takes that back by itself, but the controller says when it
// starts to do badly.

// Standard is a Function that serves, and what it is held to.
type Standard struct {
	Function string
	Subject  judge.Subject
	Usual    judge.Baseline
}

// Trouble is how a Function of a Standard has done lately.
type Trouble struct {
	Function string
	// Figures is empty if it has done well.
	Figures string
}

func (d *decider) keepPatrol() {
	serving := d.ledger.Serving()
	isJudged := d.ledger.Trial() != nil && d.ledger.Trial().State == ledger.OnTrial
	if d.IsApply() || !d.Judges(d.settings) || isJudged || serving == nil || serving.Function == "" {
		return
	}
	subject := SubjectOf(d.idOf(fission.Function, serving.Function), d.releases[serving.Number].Triggers, d.settings)
	d.Patrol = &Standard{Function: serving.Function, Subject: subject, Usual: d.ledger.Usual}
}

// showTrouble leaves the condition with its release once it is there, so that only the first time is news.
func (d *decider) showTrouble() {
	if d.Patrol == nil || d.Trouble == nil || d.Trouble.Function != d.Patrol.Function {
		return
	}
	c := metav1.Condition{
		Type: api.ConditionFailing, Status: metav1.ConditionTrue, Reason: api.ConditionFailing,
		Message:            d.Trouble.Function + " has started to do badly: " + d.Trouble.Figures,
		ObservedGeneration: d.Rollout.Generation, LastTransitionTime: metav1.NewTime(d.Now),
	}
	if d.Trouble.Figures == "" {
		if meta.FindStatusCondition(d.Status.Conditions, c.Type) == nil {
			return
		}
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "Recovered", d.Trouble.Function+" does well again"
	}
	meta.SetStatusCondition(&d.Status.Conditions, c)
}
