package verify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// rolloutWith has more metadata for its Function, and more of its spec.
func rolloutWith(t *testing.T, metadata, spec string) *api.FissionRollout {
	t.Helper()
	project, err := apply.NewProject(testkit.Parse(t, fmt.Sprintf(
		"{apiVersion: fission.io/v1, kind: Function, metadata: {name: f, %s}, spec: {%s}}", metadata, spec)), "dev", config.Rollout{})
	require.NoError(t, err)
	return project.Rollouts[0]
}

func TestWhatALedgerSaysOfARelease(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	revision := func(r *api.FissionRollout, state ledger.State, change func(*ledger.Revision)) *ledger.Revision {
		release := rollout.Releases(r)[0]
		manifests, err := json.Marshal(release)
		require.NoError(t, err)
		rev := &ledger.Revision{
			State: state, Digest: release.Digest, Manifests: string(manifests), Function: "f", Weight: 100,
			MovedAt: now.Add(-time.Hour), Ran: ledger.Ran{IsChecked: true}, Evidence: &ledger.Evidence{},
		}
		if change != nil {
			change(rev)
		}
		return rev
	}
	wanted := rolloutWith(t, "", "functionTimeout: 2, package: {functionName: '${ENTRY}'}")
	wanted.Spec.Settings.Canary = &api.Canary{Steps: []int{10, 50}}
	deployed := rolloutWith(t, "labels: {by: flux}", "functionTimeout: 2, package: {functionName: main}")
	it := func(state ledger.State, change func(*ledger.Revision)) *ledger.Revision {
		return revision(deployed, state, change)
	}
	other := func(state ledger.State) *ledger.Revision {
		return revision(rolloutWith(t, "", "functionTimeout: 1"), state, nil)
	}
	movedAgo := func(ago time.Duration, weight int) func(*ledger.Revision) {
		return func(r *ledger.Revision) {
			r.MovedAt, r.Evidence.WatchedAt, r.Weight = now.Add(-ago), now.Add(-ago), weight
		}
	}
	fails := func(r *ledger.Revision) { r.Failure = &api.Failure{Message: "it does not load"} }
	type revisions = []*ledger.Revision
	for name, row := range map[string]struct {
		// The first is the stable one, and the second the candidate.
		revisions  revisions
		hold       *ledger.Hold
		soak       time.Duration
		want       string
		isTooEarly bool
	}{
		"passed, with what Flux has added":  {revisions: revisions{it(ledger.Good, nil)}, soak: time.Hour},
		"a later release has failed":        {revisions: revisions{it(ledger.Good, nil), other(ledger.Failed)}},
		"a rollback has brought it back":    {revisions: revisions{it(ledger.Good, nil), other(ledger.Withdrawn)}, hold: &ledger.Hold{To: 1}},
		"a later release has the traffic":   {revisions: revisions{it(ledger.Good, nil), other(ledger.OnTrial)}, want: "revision 2 has 100% of the traffic"},
		"another serves":                    {revisions: revisions{other(ledger.Good)}, want: "(against revision 1: "},
		"failed":                            {revisions: revisions{other(ledger.Good), it(ledger.Failed, fails)}, want: "revision 2 has failed: it does not load"},
		"its repair fails":                  {revisions: revisions{it(ledger.Good, fails)}, want: "has passed, and now fails"},
		"called off":                        {revisions: revisions{other(ledger.Good), it(ledger.Withdrawn, nil)}, hold: &ledger.Hold{To: 1}, want: "it was rolled back"},
		"its rollback has only been asked":  {revisions: revisions{it(ledger.Good, nil), other(ledger.Good)}, hold: &ledger.Hold{To: 2, Without: []ledger.Ref{{}}}, want: "it was rolled back"},
		"unchecked":                         {revisions: revisions{it(ledger.Good, func(r *ledger.Revision) { r.Ran.IsChecked = false })}, want: "no check of it is on record"},
		"not soaked":                        {revisions: revisions{it(ledger.Good, nil)}, soak: 90 * time.Minute, want: "has served for 1h, and must soak for 1h30m; at least 30m is left", isTooEarly: true},
		"building":                          {revisions: revisions{other(ledger.Good), it(ledger.Preparing, nil)}, want: "no traffic yet, and after that at least 1m is left", isTooEarly: true},
		"unapproved":                        {revisions: revisions{other(ledger.Good), it(ledger.Waiting, nil)}, want: "waits for `fission-krm approve f -n dev`", isTooEarly: true},
		"observed":                          {revisions: revisions{other(ledger.Good), it(ledger.OnTrial, movedAgo(20*time.Second, 100))}, want: "still observed; at least 40s is left", isTooEarly: true},
		"observed, with a soak to follow":   {revisions: revisions{other(ledger.Good), it(ledger.OnTrial, movedAgo(time.Second, 100))}, soak: time.Hour, want: "at least 59m59s is left", isTooEarly: true},
		"at the first of two canary steps":  {revisions: revisions{other(ledger.Good), it(ledger.OnTrial, movedAgo(time.Minute, 10))}, want: "at least 4m is left", isTooEarly: true},
		"a cron job that has not run since": {revisions: revisions{other(ledger.Good), it(ledger.OnTrial, movedAgo(time.Hour, 100))}, want: "until it has had enough calls", isTooEarly: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := &ledger.Ledger{Stable: 1, Revisions: row.revisions, Hold: row.hold, Wanted: ledger.Wanted{Revision: len(row.revisions)}}
			for i, rev := range l.Revisions {
				rev.Number = i + 1
			}
			if len(l.Revisions) > 1 && row.hold == nil {
				l.Candidate = 2
			}
			f := function{Cluster: Cluster{Soak: row.soak, Now: now}, rollout: wanted, wanted: rollout.Releases(wanted)[0], ledger: l}
			refusal := cmp.Or(f.byLedger(), f.bySoak(l.Revision(1)))
			if row.want == "" {
				require.Nil(t, refusal)
				return
			}
			require.NotNil(t, refusal)
			assert.Contains(t, refusal.Reason, row.want)
			assert.Equal(t, row.isTooEarly, refusal.IsTooEarly)
		})
	}
}
