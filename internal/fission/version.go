package fission

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Version is the minor version of a Fission 1.x release. Zero stands for the latest that we know.
type Version int

// The releases that changed what a manifest may hold, or what the engine must do.
const (
	// OldestVersion is the first that we work with.
	OldestVersion        Version = 20
	sameNamespaceVersion Version = 24
	// reconcilerVersion is the first whose watcher and queue managers follow an update to a trigger.
	reconcilerVersion Version = 25
	// routeTableVersion is the first whose router gives a route to the oldest trigger that has it, and not to any.
	routeTableVersion Version = 26
	// OCIVersion is the first release that loads deployments from OCI images.
	OCIVersion Version = 26
	// KnownVersion is the release whose fields this package knows.
	KnownVersion Version = 27
)

// ParseVersion reads "1.27" or "v1.27.0". The empty string gives zero.
func ParseVersion(s string) (Version, error) {
	v := minorOf(s)
	if s != "" && v < OldestVersion {
		return 0, fmt.Errorf("%q is not a Fission release from %s on; write it like %q", s, OldestVersion, KnownVersion)
	}
	return v, nil
}

// VersionOfChart reads the label that Fission's chart writes, such as fission-all-v1.20.0. Any other is taken for the
// OldestVersion, since what works there works in all.
func VersionOfChart(label string) Version {
	if v := minorOf(strings.TrimPrefix(label, "fission-all-")); v > 0 {
		return v
	}
	return OldestVersion
}

func minorOf(release string) Version {
	rest, isFirstMajor := strings.CutPrefix(strings.TrimPrefix(release, "v"), "1.")
	minor, _, _ := strings.Cut(rest, ".")
	n, err := strconv.Atoi(minor)
	if !isFirstMajor || err != nil {
		return 0
	}
	return Version(n)
}

func (v Version) String() string { return "1." + strconv.Itoa(int(v)) }

// Has reports whether the release has what came with release since.
func (v Version) Has(since Version) bool { return v == 0 || v >= since }

// RulesOnRoutes is false of a router that draws anew, at each change to a trigger, which of two gets a route.
func (v Version) RulesOnRoutes() bool { return v.Has(routeTableVersion) }

// MarksOnlyPackages is true of the one release that gives Packages conditions, and Functions no finalizer.
func (v Version) MarksOnlyPackages() bool { return v == reconcilerVersion-1 }

// FollowsUpdatesTo reports whether the release takes a change to the Function of a trigger. Up to 1.24 the watcher
// ignores it, and KEDA's ScaledObject loses the trigger's Secret. In 1.20.0 Fission's own queue manager ignores it too.
func (v Version) FollowsUpdatesTo(trigger Object) bool {
	switch {
	case trigger.Kind() == WatchTrigger, trigger.HasConnector() && node.Text(trigger.Spec(), "secret") != "":
		return v.Has(reconcilerVersion)
	case trigger.Kind() == QueueTrigger && !trigger.HasConnector():
		return v.Has(OldestVersion + 1)
	}
	return true
}
