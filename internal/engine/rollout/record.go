package rollout

import (
	"encoding/json"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file reads what the release 027491f has left on triggers. Nothing writes that, and only adoption reads it.

// annotationRecord holds a record, as JSON.
const annotationRecord = "fission-krm.dev/record"

type record struct {
	Sequence int
	// Trial was set from a move until its verdict, and Rejected from a verdict against a release until the next.
	Trial, Rejected *struct {
		New, Old string
		// Triggers has the spec that each had for Old, by its ID, if New came with another.
		Triggers map[string]json.RawMessage
		Target   string
		Failure  api.Failure
	}
	// Left has the Functions that were draining.
	Left []struct {
		Name string
		At   time.Time
	}
}

func (d *decider) newestRecord() (newest record) {
	for _, trigger := range d.Triggers {
		var found record
		err := json.Unmarshal([]byte(trigger.Annotation(annotationRecord)), &found)
		if err == nil && found.Sequence > newest.Sequence {
			newest = found
		}
	}
	return newest
}

// withSpecs gives the triggers that name a Function the specs that they had before it.
func withSpecs(triggers []*kube.Object, specs map[string]json.RawMessage, function string) []*kube.Object {
	for i, trigger := range triggers {
		spec, err := node.FromJSON(specs[trigger.ID().String()])
		if err == nil && node.IsMap(spec) && shareIn(trigger.Object, function) > 0 {
			triggers[i] = withSpec(trigger, spec)
		}
	}
	return triggers
}
