package stack_test

// knownFailures is every way that we know of in which a release hurts its users under default settings. Each of these
// tests must fail, in the way that its row shows, and `make stack` prints them at its end. To fix one, delete its row.
var knownFailures = []knownFailure{
	// A poolmgr Function starts cold when it changes in place, or when nothing checks it. Fission may then refuse requests.
	{`TestLife/[^/]*,poolmgr,[^/]*/(new_code|its_fix|maxScale|env)`, coldStart},
	{`TestLife/(apply|flux-git|flux-oci|argocd|kpt),poolmgr,[^/]*/a_rollback`, coldStart}, // kubectl has pruned nothing
	{`TestASettingChangesUnderTraffic/.*`, coldStart + `|status says healthy`},

	// Only `apply` checks by default.
	{`TestCodeThatDoesNotLoadIsHeldBack/(flux-git|argocd|kubectl|kpt)`, rolledOut},

	// The check passes code that does not work.
	{`TestABadReleaseIsHeldBack/Node_code_that_exits_after_loading`, rolledOut},
	{`TestABadReleaseIsHeldBack/a_runtime_that_loads_only_when_called`, rolledOut},

	// The check refuses a good release.
	{`TestTheCheckSendsWhatTheRouteWould`, `the release is refused`},
	{`TestAPullErrorThatGoesAway`, `the release is refused`},

	// The check is slow to report a failure, or hides its cause.
	{`TestALoadFailureIsTriedOnce`, `the code was loaded \d+ times`},
	{`TestABadReleaseIsHeldBack/Node_code_with_(a_syntax_error|a_missing_module|a_wrong_export)`, `the report does not`},

	// Nothing looks at a release once it has the traffic.
	{`TestAReleaseThatFailsRequestsGoesBack/.*`, `still has the traffic|the deployer reports success|status says healthy`},

	// The deployer does the steps, so its order and its races are ours.
	{`TestPushRevertAndPushAgain`, `requests failed`},
	{`TestAHotfixBesideABrokenBuild/.*`, `the hotfix is not live`},
	{`TestTheStoreRestartsDuringARelease`, `the release is refused`},
	{`TestTwoAppliesAtOnce`, `the older commit serves`},
	{`TestLittleIsLeftAfterManyReleases`, `are left`},

	// A pool's pods keep the variables that they started with.
	{`TestTheNextReleaseGetsAnEditedSecret`, `the old value`},
}

const (
	coldStart = `requests (waited for a cold start|failed)`
	rolledOut = `the deployer reports success|requests failed`
)
