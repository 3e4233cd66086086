package stack_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

type (
	files = testkit.Files
	in    = testkit.Command
)

var (
	field = testkit.Field

	everyScenario = flag.Bool("every-scenario", false, "run each case of each test, not only a spread")
	namespaces    = flag.Int("namespaces", 0, "how many namespaces Fission watches, if not enough for all tests")

	// cluster is shared by all tests. It is nil if missing says why it cannot be started.
	cluster *testCluster
	missing error
)

type testCluster struct {
	*stack.Cluster
	dynamic dynamic.Interface
	mapper  meta.RESTMapper
	// unused holds the namespaces that Fission watches and no test has taken.
	unused, unusedOfPlatform chan string
}

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	flag.Parse()
	if missing = stack.Missing(); missing != nil {
		return m.Run(), nil //nolint:nilerr // Each test reports it.
	}
	if !stack.InSandbox() {
		if err := testkit.InstallKustomize(); err != nil {
			return 0, err
		}
		return stack.RunInSandbox()
	}
	options := stack.Options{LogDir: testkit.Checkout("bin/stack-logs")}
	unusedOfPlatform := make(chan string, 8)
	for i := 0; i < cap(unusedOfPlatform) && flag.Lookup("test.bench").Value.String() == ""; i++ {
		options.PlatformNamespaces = append(options.PlatformNamespaces, fmt.Sprint("tenant-", i))
		unusedOfPlatform <- options.PlatformNamespaces[i]
	}
	close(unusedOfPlatform)
	// Each test takes one. Fission's executor lists them all every few seconds, so each that is spare costs time.
	*namespaces = cmp.Or(*namespaces, map[bool]int{false: 220, true: 330}[*everyScenario])
	unused := make(chan string, *namespaces)
	for i := range *namespaces {
		options.Namespaces = append(options.Namespaces, fmt.Sprint("test-", i))
		unused <- options.Namespaces[i]
	}
	close(unused)
	started, err := stack.Start(context.Background(), options)
	if err != nil {
		return 0, err
	}
	cluster = &testCluster{
		Cluster: started, unused: unused, unusedOfPlatform: unusedOfPlatform,
		dynamic: dynamic.NewForConfigOrDie(started.Config),
		mapper:  restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(started.Client.Discovery())),
	}
	code := m.Run()
	if code != 0 {
		log.Printf("the logs of every program and container are in %s", options.LogDir)
	}
	ranAll := flag.Lookup("test.run").Value.String() == "" && flag.Lookup("test.skip").Value.String() == ""
	if code == 0 && ranAll {
		return 0, checkEveryKnownFailureRan()
	}
	return code, nil
}

// needCluster starts every test.
func needCluster(t *testing.T) {
	t.Helper()
	needClusterAlone(t)
	t.Parallel()
}

// needClusterAlone starts a test that no other runs beside.
func needClusterAlone(t *testing.T) {
	t.Helper()
	if missing != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI may skip nothing: %v", missing)
		testkit.Skip(t, missing.Error())
	}
}

// patience bounds every wait. It is long, since many tests share few cores.
const patience = 3 * time.Minute

// eventually waits until state returns "". Until then, state says what is missing.
func eventually(t testing.TB, state func() string) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for now := state(); now != ""; now = state() {
		require.True(t, time.Now().Before(deadline), "after %s: %s", patience, now)
		time.Sleep(500 * time.Millisecond)
	}
}

// unless is for the states of eventually.
func unless(holds bool, format string, args ...any) string {
	if holds {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// spread returns the first few cases of a test, or with -every-scenario all of them.
func spread[Case any](few int, all ...Case) []Case {
	if *everyScenario {
		return all
	}
	return all[:few]
}
