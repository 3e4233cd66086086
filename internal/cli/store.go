package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// storeWay is publish.Options.ReachStore.
type storeWay = func(service string) (string, http.RoundTripper, error)

// throughCluster reaches stores by a kube context, which must be the one that the overlay insists on, if any.
// The kubeconfig is read only once an archive needs it.
func throughCluster(ctx context.Context, target kubeapi.Target, required func() (string, error)) storeWay {
	connect := sync.OnceValues(func() (*kubeapi.Client, error) {
		client, err := kubeapi.Connect(target)
		if err != nil {
			return nil, fmt.Errorf("the store is reached through the cluster, and %w", err)
		}
		name, err := required()
		return client, cmp.Or(err, client.Require(name))
	})
	known, mu := map[string]storeapi.Client{}, &sync.Mutex{}
	return func(service string) (string, http.RoundTripper, error) {
		mu.Lock()
		defer mu.Unlock()
		client, err := connect()
		way, isKnown := known[service]
		if err == nil && !isKnown {
			way = client.ReachStore(ctx, storeurl.Service(service), "writer")
			known[service] = way
		}
		return way.Base, way.Transport, err
	}
}

// fromPod reaches the one store that this Pod has a token for.
func fromPod(own storeurl.Service) storeWay {
	client := storeapi.FromPod(own)
	return func(service string) (string, http.RoundTripper, error) {
		return client.Base, client.Transport, own.Only(storeurl.Service(service))
	}
}

func forStore(packages []model.Package) []model.Package {
	return slices.DeleteFunc(slices.Clone(packages),
		func(p model.Package) bool { return p.Delivery != config.Store })
}

type serviceFlag struct{ value *storeurl.Service }

func (f serviceFlag) String() string { return string(*f.value) }
func (serviceFlag) Type() string     { return "NAMESPACE/SERVICE" }

func (f serviceFlag) Set(s string) error {
	*f.value = storeurl.Service(s)
	if !fission.IsService(s) {
		return errors.New("expected namespace/Service, such as " + string(storeurl.Default))
	}
	return nil
}

// storeCommand is what deploy/store runs.
func (a *app) storeCommand() *cobra.Command {
	service := storeurl.Default
	var dir, bucket, quota, kubeconfig, readAddress, writeAddress string
	cmd := &cobra.Command{
		Use: "store", Short: "Serve the store", Hidden: true, Args: cobra.NoArgs,
		RunE: a.run(func(ctx context.Context, _ []string) error {
			limit, err := resource.ParseQuantity(quota)
			if err != nil || limit.Sign() < 0 {
				return usagef("--quota must be a size such as 10Gi, or 0 for none")
			}
			s := &store.Store{Quota: limit.Value()}
			if bucket != "" {
				s.Backend, err = store.OpenBucket(bucket)
			} else {
				s.Backend, err = store.OpenVolume(dir)
			}
			if err != nil {
				return err
			}
			reviewing, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
			if err != nil {
				return err
			}
			reviewer, err := store.NewReviewer(reviewing, service)
			if err != nil {
				return err
			}
			server := store.Server{Store: s, Authorize: reviewer.Authorize,
				Log: slog.New(slog.NewJSONHandler(a.stderr, nil))}
			return server.Run(ctx, readAddress, writeAddress)
		}),
	}
	flags := cmd.Flags()
	flags.Var(serviceFlag{&service}, "service", "the Service in front of this store")
	flags.StringVar(&dir, "dir", "", "the directory to keep archives in")
	flags.StringVar(&bucket, "bucket", "", "keep them at s3://BUCKET/PREFIX instead")
	flags.StringVar(&quota, "quota", "0", "the most that the archives may come to, such as 10Gi")
	flags.StringVar(&kubeconfig, "kubeconfig", "", "the cluster that reviews tokens, if we do not run in it")
	flags.StringVar(&readAddress, "read-address", ":8080", "where to serve archives")
	flags.StringVar(&writeAddress, "write-address", ":"+storeapi.WritePort, "where to take writes")
	cmd.MarkFlagsOneRequired("dir", "bucket")
	exclusive(cmd, "dir", "bucket")
	return cmd
}
