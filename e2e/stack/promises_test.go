package stack_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// knownFailure is a promise that the product does not keep yet.
type knownFailure struct {
	// tests matches the whole name of each test that must fail.
	tests string
	// shows matches all that those tests may find wrong. Anything else is a new failure.
	shows string
}

func (k knownFailure) covers(test string) bool {
	return regexp.MustCompile("^(" + k.tests + ")$").MatchString(test)
}

// judged holds the name of each test that has stated its promises.
var judged sync.Map

// promises ends a scenario. Each finding says what is wrong, or is "". A test among knownFailures must
// find something, and any other nothing. What a scenario needs in order to run at all is asserted as usual.
func promises(t *testing.T, findings ...string) {
	t.Helper()
	judged.Store(t.Name(), true)
	known, faults := judge(knownFailures, t.Name(), findings)
	assert.Empty(t, faults)
	if len(known) > 0 {
		testkit.Announce(t, "KNOWN FAILURE", strings.Join(known, "; "))
	}
}

// judge sorts a test's findings into those that the list expects, and those that fail the test.
func judge(list []knownFailure, test string, findings []string) (known, faults []string) {
	findings = slices.DeleteFunc(findings, func(finding string) bool { return finding == "" })
	i := slices.IndexFunc(list, func(k knownFailure) bool { return k.covers(test) })
	switch {
	case i < 0:
		return nil, findings
	case len(findings) == 0:
		return nil, []string{"this passes, so take it off knownFailures"}
	}
	for _, finding := range findings {
		if regexp.MustCompile(list[i].shows).MatchString(finding) {
			known = append(known, finding)
		} else {
			faults = append(faults, finding)
		}
	}
	return known, faults
}

// checkEveryKnownFailureRan is for the end of a run of all tests.
func checkEveryKnownFailureRan() error {
	for _, k := range knownFailures {
		hasRun := false
		for test := range judged.Range {
			hasRun = hasRun || k.covers(test.(string))
		}
		if !hasRun {
			return fmt.Errorf("no test has shown the known failure %s", k.tests)
		}
	}
	return nil
}

func TestJudge(t *testing.T) {
	list := []knownFailure{{"TestA/.*", "cold"}}
	for _, row := range []struct {
		test     string
		findings []string
		want     string
	}{
		{"TestB", []string{""}, "[] []"},
		{"TestB", []string{"", "cold"}, "[] [cold]"},
		{"TestTestA/x", []string{"cold"}, "[] [cold]"},
		{"TestA/x", []string{"cold", ""}, "[cold] []"},
		{"TestA/x", []string{"cold", "wrong"}, "[cold] [wrong]"},
		{"TestA/x", []string{""}, "[] [this passes, so take it off knownFailures]"},
	} {
		known, faults := judge(list, row.test, row.findings)
		assert.Equal(t, row.want, fmt.Sprint(known, faults), row)
	}
}
