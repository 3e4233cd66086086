package status_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/cluster/status"
)

func TestThreeFunctions(t *testing.T) {
	failed := status.Problem{Message: "Package shop/b-1 failed to build.", Fix: "Correct it.",
		Log: "step 1\n\x1b[2Jboom"}
	assert.Equal(t, `FUNCTION  STATE    PHASE   BUILD      ERRORS  RESTARTS  TRIGGERS
a (90%)   healthy  -       succeeded  0.5%    2         GET /a, cron @daily
a (10%)   healthy  -       succeeded  -       0         GET /a
b         stalled  Failed  failed     -       0         -

b: Package shop/b-1 failed to build.
  | step 1
  | \x1b[2Jboom
  Correct it.

3 functions: 2 healthy, 1 stalled.
`, status.Text(status.Status{Functions: []status.FunctionStatus{
		{Name: "a", State: status.Healthy, Build: "succeeded", Weight: 90, Restarts: 2, Traffic: &status.Traffic{Requests: 200, Failed: 1}, Triggers: []string{"GET /a",
			"cron @daily"}},
		{Name: "a", State: status.Healthy, Build: "succeeded", Weight: 10, Triggers: []string{"GET /a"}},
		{Name: "b", State: status.Stalled, Phase: "Failed", Build: "failed", Problems: []status.Problem{failed}},
	}}, false))
}

func TestTwoHundredFunctionsFitAScreen(t *testing.T) {
	var s status.Status
	for i := range 200 {
		s.Functions = append(s.Functions, status.FunctionStatus{Name: fmt.Sprint("f", i), State: status.Healthy})
	}
	assert.Equal(t, "200 functions: 200 healthy. --all lists each one.\n", status.Text(s, false))
	assert.Greater(t, strings.Count(status.Text(s, true), "\n"), 200)

	for i := range 199 {
		s.Functions[i].State, s.Functions[i].Problems = status.Missing, []status.Problem{{Message: "Not deployed."}}
	}
	s.Functions[199].State, s.Functions[199].Problems = status.Stalled, []status.Problem{{Message: "Frozen."}}
	shown := status.Text(s, false)
	assert.Less(t, strings.Count(shown, "\n"), 32, shown)
	assert.Regexp(t, `^FUNCTION.*\nf199 +stalled(?s:.*)f199: Frozen(?s:.*)Not deployed`, shown, "the worst comes first")
	assert.Equal(t, 1, strings.Count(shown, "Not deployed."))
}
