// Package kubelet runs a cluster's Pods as local processes, since no image can be pulled in a test.
//
// Each Pod gets a network namespace and an address on a bridge, and each container a root
// directory of its own, with its image's files and its volumes. Init containers, restarts,
// pull errors, readiness and liveness probes, preStop sleeps, grace periods and logs work as in
// Kubernetes. Resource limits, startup probes, security contexts other than the user, and later
// changes to a mounted ConfigMap or Secret are ignored.
//
// It must run as root, in network and mount namespaces of its own, and leaves it to their end to clean up.
package kubelet

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// NodeName is the name of the cluster's one Node.
const NodeName = "node"

// Image is what stands for a container image.
type Image struct {
	// Files maps paths in the container to files or directories of the host.
	Files map[string]string
	// HostPrograms adds the host's shell, programs and libraries, as a base image would.
	HostPrograms bool
	// FromScratch leaves out even /tmp.
	FromScratch bool
	Entrypoint  []string
	User        int64
	// FailedPulls is how often each container fails to pull it, before the error goes away.
	FailedPulls int
}

// Config says where a kubelet works.
type Config struct {
	Client  kubernetes.Interface
	Network *Network
	// APIServer is the address of the Service called kubernetes.
	APIServer netip.AddrPort
	// Images holds every image that can be pulled, by its name without a tag.
	Images map[string]Image
	// GoesFirst chooses the Pods that get the processor before all else.
	GoesFirst func(*corev1.Pod) bool
	// Dir holds the Pods' files, and LogDir the containers' logs.
	Dir, LogDir string
	Log         *log.Logger
}

type kubelet struct {
	Config

	mu   sync.Mutex
	pods map[types.UID]*pod
}

// Start registers the Node, and runs its Pods until the context ends.
func Start(ctx context.Context, config Config) error {
	k := &kubelet{Config: config, pods: map[types.UID]*pod{}}
	if err := k.serveLogs(ctx); err != nil {
		return err
	}
	if _, err := k.Client.CoreV1().Nodes().Create(ctx, k.node(), metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("registering the Node: %w", err)
	}
	onThisNode := fields.OneTermEqualSelector("spec.nodeName", NodeName)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.Client.CoreV1().RESTClient(), "pods", "", onThisNode),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { k.sync(ctx, object.(*corev1.Pod)) },
			UpdateFunc: func(_, object any) { k.sync(ctx, object.(*corev1.Pod)) },
			DeleteFunc: k.forget,
		},
	})
	go informer.RunWithContext(ctx)
	return nil
}

func (k *kubelet) node() *corev1.Node {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("1000Gi"),
		corev1.ResourcePods:   resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   NodeName,
			Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: NodeName},
		},
		Status: corev1.NodeStatus{
			Capacity:        room,
			Allocatable:     room,
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: k.Network.Node().String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: logPort}},
		},
	}
}

// sync starts a Pod that is new, and stops one that is being deleted.
func (k *kubelet) sync(ctx context.Context, object *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.pods[object.UID]
	if p == nil {
		p = k.newPod(ctx, object)
		k.pods[object.UID] = p
		go p.run(ctx)
	}
	if grace := object.DeletionGracePeriodSeconds; grace != nil {
		p.terminate(*grace)
	}
}

// forget stops a Pod that is gone from the API server.
func (k *kubelet) forget(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	uid := object.(*corev1.Pod).UID
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods[uid].terminate(0)
	delete(k.pods, uid)
}
