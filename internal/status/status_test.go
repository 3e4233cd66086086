package status_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/cluster"
	"github.com/fission-krm/fission-krm/internal/status"
)

func TestThreeFunctions(t *testing.T) {
	failed := cluster.Problem{Message: "Package shop/b-1 failed to build.", Fix: "Correct it.",
		Log: "step 1\n\x1b[2Jboom"}
	assert.Equal(t, `FUNCTION  STATE    BUILD      TRIGGERS
a (90%)   healthy  succeeded  GET /a, cron @daily
a (10%)   healthy  succeeded  GET /a
b         stalled  failed     -

b: Package shop/b-1 failed to build.
  | step 1
  | \x1b[2Jboom
  Correct it.

3 functions: 2 healthy, 1 stalled.
`, status.Text(cluster.Status{Functions: []cluster.FunctionStatus{
		{Name: "a", State: cluster.Healthy, Build: "succeeded", Weight: 90, Triggers: []string{"GET /a",
			"cron @daily"}},
		{Name: "a", State: cluster.Healthy, Build: "succeeded", Weight: 10, Triggers: []string{"GET /a"}},
		{Name: "b", State: cluster.Stalled, Build: "failed", Problems: []cluster.Problem{failed}},
	}}, false))
}

func TestTwoHundredFunctionsFitAScreen(t *testing.T) {
	var s cluster.Status
	for i := range 200 {
		s.Functions = append(s.Functions, cluster.FunctionStatus{Name: fmt.Sprint("f", i), State: cluster.Healthy})
	}
	assert.Equal(t, "200 functions: 200 healthy. --all lists each one.\n", status.Text(s, false))
	assert.Greater(t, strings.Count(status.Text(s, true), "\n"), 200)

	for i := range 199 {
		s.Functions[i].State, s.Functions[i].Problems = cluster.Missing, []cluster.Problem{{Message: "Not deployed."}}
	}
	s.Functions[199].State, s.Functions[199].Problems = cluster.Stalled, []cluster.Problem{{Message: "Frozen."}}
	shown := status.Text(s, false)
	assert.Less(t, strings.Count(shown, "\n"), 32, shown)
	assert.Regexp(t, `^FUNCTION.*\nf199 +stalled(?s:.*)f199: Frozen(?s:.*)Not deployed`, shown, "the worst comes first")
	assert.Equal(t, 1, strings.Count(shown, "Not deployed."))
}
