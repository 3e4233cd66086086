package main

import (
	"context"
	"errors"
	"slices"

	"github.com/fluxcd/pkg/runtime/events"
	"github.com/fluxcd/pkg/runtime/leaderelection"
	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/fluxcd/pkg/runtime/probes"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/fission-krm/fission-krm/controller/internal/rollouts"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// rolloutsCommand runs the engine. It has a Deployment and rights of its own, apart from the renderer, which parses
// tenants' repositories.
const rolloutsCommand = "rollouts"

type rolloutFlags struct {
	routers                                      []string
	concurrent                                   int
	metricsAddress, healthAddress, eventsAddress string
	election                                     leaderelection.Options
	log                                          logger.Options
}

func parseRolloutFlags(args []string) (f rolloutFlags) {
	set := pflag.NewFlagSet(name+" "+rolloutsCommand, pflag.ExitOnError)
	set.StringSliceVar(&f.routers, "router", nil,
		"Fission's routers, as namespace/Service. A rollout gets the first, unless it names another of these. "+
			"By default it gets that of the Fission which watches its namespace.")
	set.IntVar(&f.concurrent, "concurrent", 8, "How many rollouts are decided at once.")
	set.StringVar(&f.metricsAddress, "metrics-addr", ":8080", "Where to serve metrics.")
	set.StringVar(&f.healthAddress, "health-addr", ":9440", "Where to serve health probes.")
	set.StringVar(&f.eventsAddress, "events-addr", "", "The URL of Flux's notification-controller.")
	f.election.BindFlags(set)
	f.log.BindFlags(set)
	_ = set.Parse(args) // it exits on an error
	return f
}

func runRollouts(ctx context.Context, f rolloutFlags) error {
	logger.SetLogger(logger.NewLogger(f.log))
	isNoService := func(router string) bool { return !fission.IsService(router) }
	if f.concurrent <= 0 || slices.ContainsFunc(f.routers, isNoService) {
		return errors.New("--concurrent must be above zero, and each --router must be namespace/Service")
	}
	scheme := runtime.NewScheme()
	settings, err := ctrl.GetConfig()
	functionPods, selectorErr := labels.Parse(kube.LabelFunctionUID)
	ledgers, ledgersErr := labels.Parse(fission.LabelLedger)
	if err := errors.Join(err, selectorErr, ledgersErr, corev1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(settings, ctrl.Options{
		Scheme: scheme, HealthProbeBindAddress: f.healthAddress,
		Metrics:        metricsserver.Options{BindAddress: f.metricsAddress},
		LeaderElection: f.election.Enable, LeaderElectionReleaseOnCancel: f.election.ReleaseOnCancel,
		LeaseDuration: &f.election.LeaseDuration, RenewDeadline: &f.election.RenewDeadline,
		RetryPeriod: &f.election.RetryPeriod, LeaderElectionID: "fission-krm-rollouts",
		Cache: cache.Options{
			DefaultTransform: rollouts.Slim,
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: {Label: functionPods}, &corev1.ConfigMap{}: {Label: ledgers},
			},
		},
	})
	if err != nil {
		return err
	}
	probes.SetupChecks(mgr, ctrl.Log)
	const source = "fission-krm-rollouts"
	r := &rollouts.Reconciler{Routers: f.routers}
	if r.Client, err = kubeapi.NewClient(settings); err != nil {
		return err
	}
	if r.Events, err = events.NewRecorder(mgr, ctrl.Log, "", source); err != nil {
		return err
	}
	if f.eventsAddress != "" {
		if r.FluxEvents, err = events.NewRecorder(mgr, ctrl.Log, f.eventsAddress, source); err != nil {
			return err
		}
	}
	if err := r.Register(ctx, mgr, f.concurrent); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
