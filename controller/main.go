// Command fission-krm-controller renders FissionArtifacts for Flux, or with the argument `rollouts` runs the engine.
// It is a module of its own, so that the CLI does not carry controller-runtime.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	artifactdigest "github.com/fluxcd/pkg/artifact/digest"
	artifactserver "github.com/fluxcd/pkg/artifact/server"
	"github.com/fluxcd/pkg/artifact/storage"
	fluxcontroller "github.com/fluxcd/pkg/runtime/controller"
	"github.com/fluxcd/pkg/runtime/events"
	"github.com/fluxcd/pkg/runtime/leaderelection"
	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/fluxcd/pkg/runtime/metrics"
	"github.com/fluxcd/pkg/runtime/probes"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
	"github.com/fission-krm/fission-krm/controller/internal/reconciler"
	"github.com/fission-krm/fission-krm/controller/internal/renderer"
)

const name = "fission-krm-controller"

func main() {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == renderer.ChildArgument:
		err = renderer.Child(os.Stdin, os.Stdout)
	case len(os.Args) > 1 && os.Args[1] == rolloutsCommand:
		err = runRollouts(ctrl.SetupSignalHandler(), parseRolloutFlags(os.Args[2:]))
	default:
		err = run(ctrl.SetupSignalHandler(), parseFlags())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, f *flags) error {
	logger.SetLogger(logger.NewLogger(f.log))
	if f.Interval <= 0 || f.Limits.Time <= 0 || f.concurrent <= 0 {
		return errors.New("--interval, --render-timeout and --concurrent must be above zero")
	}
	shard, err := fluxcontroller.GetWatchSelector(f.watch)
	if err != nil {
		return err
	}
	mgr, err := newManager(f, shard)
	if err != nil {
		return err
	}
	probes.SetupChecks(mgr, ctrl.Log)
	r := &reconciler.Reconciler{
		Settings: f.Settings, Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Shard: shard,
		Metrics: fluxcontroller.NewMetrics(mgr, metrics.MustMakeRecorder()),
	}
	if r.Events, err = events.NewRecorder(mgr, ctrl.Log, f.eventsAddress, name); err != nil {
		return err
	}
	if artifactdigest.Canonical, err = artifactdigest.AlgorithmForName(f.storage.ArtifactDigestAlgo); err != nil {
		return err
	}
	if r.Storage, err = storage.New(&f.storage); err != nil {
		return err
	}
	err = errors.Join(
		os.RemoveAll(f.WorkDir), // what a kill has left
		os.MkdirAll(f.WorkDir, 0o700),
		r.Register(ctx, mgr, controller.Options{
			MaxConcurrentReconciles: f.concurrent, RateLimiter: fluxcontroller.GetRateLimiter(f.rateLimiter),
		}),
		// Only the leader has artifacts, so only it serves them, and is ready.
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return artifactserver.Start(ctx, &f.storage) })),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(f *flags, shard labels.Selector) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), sourcev1.AddToScheme(scheme),
		v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	options := ctrl.Options{
		Scheme: scheme, HealthProbeBindAddress: f.healthAddress,
		Metrics:        metricsserver.Options{BindAddress: f.metricsAddress},
		LeaderElection: f.election.Enable, LeaderElectionReleaseOnCancel: f.election.ReleaseOnCancel,
		LeaseDuration: &f.election.LeaseDuration, RenewDeadline: &f.election.RenewDeadline,
		RetryPeriod: &f.election.RetryPeriod, LeaderElectionID: name + "-leader-election",
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject:         map[client.Object]cache.ByObject{&v1alpha1.FissionArtifact{}: {Label: shard}},
		},
	}
	if f.watch.LabelSelector != "" {
		options.LeaderElectionID = leaderelection.GenerateID(options.LeaderElectionID, f.watch.LabelSelector)
	}
	if !f.watch.AllNamespaces {
		options.Cache.DefaultNamespaces = map[string]cache.Config{runtimeNamespace(): {}}
	}
	return ctrl.NewManager(config, options)
}
