package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	artifactconfig "github.com/fluxcd/pkg/artifact/config"
	fluxcontroller "github.com/fluxcd/pkg/runtime/controller"
	"github.com/fluxcd/pkg/runtime/leaderelection"
	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fission-krm/fission-krm/controller/internal/reconciler"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

type flags struct {
	reconciler.Settings
	concurrent                                   int
	metricsAddress, healthAddress, eventsAddress string

	// These are the flags of every Flux controller.
	storage     artifactconfig.Options
	election    leaderelection.Options
	log         logger.Options
	rateLimiter fluxcontroller.RateLimiterOptions
	watch       fluxcontroller.WatchOptions
}

func runtimeNamespace() string { return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), "flux-system") }

func parseFlags() *flags {
	f := &flags{Settings: reconciler.Settings{WorkDir: filepath.Join(os.TempDir(), name)}}
	f.Limits.Memory, f.Limits.Source = 1<<30, 2<<30
	set := pflag.NewFlagSet(name, pflag.ExitOnError)
	set.IntVar(&f.concurrent, "concurrent", 4, "How many projects are rendered at once.")
	set.DurationVar(&f.Interval, "interval", 10*time.Minute,
		"How often a project's archives are looked for in the store, and a failed render is tried again.")
	set.DurationVar(&f.Limits.Time, "render-timeout", 2*time.Minute, "How long one render may take.")
	set.Var(sizeFlag{&f.Limits.Memory}, "render-memory", "How much memory one render may take.")
	set.Var(sizeFlag{&f.Limits.Source}, "max-source-size",
		"The most that a source may unpack to, and that a project's archives may hold together.")
	set.StringSliceVar(&f.SourceHosts, "source-hosts",
		[]string{"source-controller." + runtimeNamespace() + ".svc.cluster.local"},
		"The hosts that sources' artifacts may be downloaded from.")
	set.BoolVar(&f.AllowCrossNamespaceRefs, "allow-cross-namespace-refs", false,
		"Let a FissionArtifact render the source of another namespace.")
	set.StringVar((*string)(&f.Store), "store", string(storeurl.Default),
		"The store to upload to, as namespace/Service.")
	set.StringVar(&f.metricsAddress, "metrics-addr", ":8080", "Where to serve metrics.")
	set.StringVar(&f.healthAddress, "health-addr", ":9440", "Where to serve health probes.")
	set.StringVar(&f.eventsAddress, "events-addr", "", "The URL of Flux's notification-controller.")
	f.storage.BindFlags(set)
	f.election.BindFlags(set)
	f.log.BindFlags(set)
	f.rateLimiter.BindFlags(set)
	f.watch.BindFlags(set)
	_ = set.Parse(os.Args[1:]) // it exits on an error
	return f
}

type sizeFlag struct{ bytes *int64 }

func (f sizeFlag) String() string { return resource.NewQuantity(*f.bytes, resource.BinarySI).String() }
func (sizeFlag) Type() string     { return "size" }

func (f sizeFlag) Set(s string) error {
	size, err := resource.ParseQuantity(s)
	*f.bytes = size.Value()
	if err != nil || *f.bytes <= 0 {
		return errors.New("expected a size such as 512Mi")
	}
	return nil
}
