package kubelet

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// pull returns the container's image, unless the Pod is deleted first. Like a real kubelet, it reports
// each failure in the same way, whether or not that will last, and tries again.
func (c *container) pull(ctx context.Context) (_ Image, isPulled bool) {
	name, _, _ := strings.Cut(c.spec.Image, "@")
	colon := strings.LastIndex(name, ":")
	if colon > strings.LastIndex(name, "/") {
		name = name[:colon]
	}
	image, exists := c.pod.Images[name]
	for failures := 0; !exists || failures < image.FailedPulls; failures++ {
		cause := "not found"
		if exists {
			cause = "503 Service Unavailable"
		}
		c.wait(ctx, "ErrImagePull", fmt.Sprintf("failed to resolve reference %q: %s", c.spec.Image, cause))
		half := backOff(failures+1) / 2
		if !pause(c.pod.wanted, half) {
			return Image{}, false
		}
		c.wait(ctx, "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.spec.Image))
		if !pause(c.pod.wanted, half) {
			return Image{}, false
		}
	}
	return image, true
}

// backOff is Kubernetes' delay after so many failures: 10 seconds, and twice that each time, up to 5 minutes.
func backOff(failures int) time.Duration {
	return min(10*time.Second<<min(failures-1, 5), 5*time.Minute)
}
