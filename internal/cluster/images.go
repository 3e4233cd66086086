package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
)

// imageTimeout is how long a rollout waits to learn whether an image can be pulled. Then it goes on.
const imageTimeout = 2 * time.Minute

// pullState is what some pods have made of one image.
type pullState struct {
	// wanted means that a pod has the image in its spec, and pulled that one has got it.
	wanted, pulled bool
	// failure is what the kubelet says, if one has tried in vain.
	failure string
}

func pullStateOf(image string, pods []pod) (state pullState) {
	failures := []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
	for _, p := range pods {
		for _, container := range p.Spec.Containers {
			if container.Image != image || p.Metadata.DeletionTimestamp != nil {
				continue
			}
			state.wanted = true
			for _, status := range p.Status.ContainerStatuses {
				if waiting := status.State.Waiting; status.Name != container.Name {
					continue
				} else if slices.Contains(failures, waiting.Reason) {
					state.failure = waiting.Reason + ": " + waiting.Message
				} else if status.ImageID != "" {
					state.pulled = true
				}
			}
		}
	}
	return state
}

// err is nil if any pod has the image: then it is one node that has a problem, and not the release.
func (s pullState) err(user fission.ID, image string) error {
	if s.pulled || s.failure == "" {
		return nil
	}
	return fmt.Errorf("%s: the image %s cannot be pulled (%s), so no trigger was moved; "+
		"correct the image or its pull secret, and run again", user, image, s.failure)
}

func (r *rollout) checkBuilderImage(ctx context.Context, env *live) error {
	selector := builderSelector(env) + "," + labelBuilderVersion + "=" + env.resourceVersion
	// With no list of pods, the wait for builds reports that they are pending.
	pods, _ := listAs[pod](ctx, r.Client, "v1", "Pod", r.installations.builderNamespace(env.Namespace()), selector)
	image, _ := env.Builder()
	return pullStateOf(image, pods).err(env.id(), image)
}

// workload is an object that Fission starts pods for without waiting for a request.
type workload struct {
	id    fission.ID
	image string
	// uid is the object's own, which its pods have in a label.
	uid string
	// isNew means that this rollout has changed the image, so the pods may be yet to come.
	isNew bool
}

// workloads returns those among the items that match: Environments with a pool, or Functions with a minScale.
func (r *rollout) workloads(match func(*item) bool) (all []workload) {
	before := map[fission.ID]string{}
	for _, l := range r.initial {
		before[l.id()] = imageOf(l.Object)
	}
	for _, it := range r.items {
		if !match(it) {
			continue
		}
		withImage, hasPods := it, node.Number(it.Spec(), "poolsize") > 0 || node.Number(it.Spec(), "version") < 3
		if it.Kind() == fission.Function {
			minScale, _ := it.Scale()
			hasPods = it.Executor() != fission.Poolmgr && minScale > 0
		}
		if it.Kind() == fission.Function && it.Executor() == fission.Newdeploy {
			withImage = r.desired[environmentOf(it.Object)]
		}
		if hasPods && withImage != nil && it.after != nil {
			image := imageOf(withImage.Object)
			isNew := it.before == nil || before[withImage.Object.ID()] != image
			all = append(all, workload{it.Object.ID(), image, string(it.after.GetUID()), isNew})
		}
	}
	return all
}

// imageOf returns the image that runs the code of an Environment or of a container Function.
func imageOf(o fission.Object) string {
	if containers := node.Items(o.Spec(), "podspec", "containers"); len(containers) > 0 {
		return node.Text(containers[0], "image")
	}
	image := node.Text(o.Spec(), "runtime", "image")
	for _, container := range o.RuntimeContainers() {
		image = cmp.Or(node.Text(container, "image"), image)
	}
	return image
}

// checkImages fails if the pods of any item that matches cannot pull their image.
func (r *rollout) checkImages(ctx context.Context, match func(*item) bool) error {
	pending := r.workloads(match)
	if r.DryRun || r.SkipPods || r.cannotListPods || len(pending) == 0 {
		return nil
	}
	var ids []fission.ID
	err := poll(ctx, min(r.Timeout, imageTimeout), func() (bool, error) {
		pods, err := r.podsByOwner(ctx)
		if r.cannotListPods = apierrors.IsForbidden(err); err != nil {
			return r.cannotListPods, nil //nolint:nilerr // any other failure is tried again
		}
		ids = nil
		pending = slices.DeleteFunc(pending, func(w workload) bool {
			state := pullStateOf(w.image, pods[w.uid])
			err = errors.Join(err, state.err(w.id, w.image))
			isKnown := state.pulled || !state.wanted && (!w.isNew || !r.isFissionRunning())
			if !isKnown {
				ids = append(ids, w.id)
			}
			return isKnown
		})
		if err == nil {
			r.waiting("images", ids)
		}
		return len(pending) == 0, err
	})
	switch {
	case r.cannotListPods:
		r.warnf("images are not checked; that needs the right to list pods")
	case errors.Is(err, errTimeout):
		r.warnf("no pod has pulled its image yet for %s; going on without that check", text.List(idNames(ids)))
		return nil
	}
	return err
}

// podsByOwner returns the executor's pods, by the UID of their Environment and by that of their Function.
func (r *rollout) podsByOwner(ctx context.Context) (map[string][]pod, error) {
	byOwner := map[string][]pod{}
	for _, namespace := range r.namespaces() {
		pods, err := listAs[pod](ctx, r.Client, "v1", "Pod", r.installations.functionNamespace(namespace),
			"executorType")
		if err != nil {
			return nil, err
		}
		for _, p := range pods {
			for _, label := range []string{"environmentUid", labelFunctionUID} {
				byOwner[p.Metadata.Labels[label]] = append(byOwner[p.Metadata.Labels[label]], p)
			}
		}
	}
	return byOwner, nil
}
