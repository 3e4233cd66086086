package stack_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file chooses what runs by default, so that two cores get through it in about ten minutes.

// leftOut holds the tests that run only with -every-scenario, or when -run names them.
var leftOut = strings.Fields(`
	TestABadCommitLeavesTheLastReleaseServing TestACanary TestAFunctionWithNoTriggerOutlivesAFailedCheck
	TestAHandlerWithoutAGETRouteIsNotRun TestANodeDependencyWithACommand TestAPreviewInTheController
	TestAPushDeploysAPromotedLockWithACheck TestAStableFunctionThatFissionWouldFreezeIsMadeAnew
	TestAnArchiveThatIsNotPublishedGetsNoTraffic TestAnEnvironmentThatIsNoLongerDeclaredGoesOnBuilding
	TestAnImageThatCannotBePulledGetsNoTraffic TestApplyFailsOnARouteConflict TestApplyLooksAgainAfterWaiting
	TestApplyRepairsABuilderOnce TestApplyWaitsForPodsBeforeMovingTriggers TestArgoCDDeploysThroughTheStore
	TestFissionsOwnWritesAreNoChange TestFluxAndGCBreakNoReference TestGCKeepsWhatADeployerDeclares
	TestGeneratorsDoNotOverwriteEachOther TestLittleIsLeftAfterManyReleases TestMovingFromPushToTheController
	TestPromoteCopiesFromTheStore TestPromotingOneOfTwoFunctionsThatShareAPackage TestReleaseAssets
	TestStatusFindsAFrozenFunction TestStatusFindsAMissingArchive TestStatusFindsARouteConflict
	TestTakeoverOfAKustomization TestTheCheckSendsWhatTheRouteWould TestTheControllerMayDie
	TestTheNextReleaseGetsAnEditedSecret TestTheRuntimesBehaveLikeFissions TestTheScaffoldsDevAndProdShareACluster
	TestTheStoreRestartsDuringARelease TestTwoPreviewsBesideTheirBase TestTakeoverFromFissionSpec
	TestTheUpgradeUnderApply TestBuildsGoOnAfterAChangeToAnEnvironmentsMetadata TestApplyHandsARouteToARenamedTrigger`)

func skipIfLeftOut(t *testing.T) {
	t.Helper()
	if !*everyScenario && flag.Lookup("test.run").Value.String() == "" && slices.Contains(leftOut, t.Name()) {
		testkit.Skip(t, "it runs with STACKFLAGS=-every-scenario")
	}
}

// spread returns the first few cases of a test, or with -every-scenario all of them.
func spread[Case any](few int, all ...Case) []Case {
	if *everyScenario {
		return all
	}
	return all[:few]
}
