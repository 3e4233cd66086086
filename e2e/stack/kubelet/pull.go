package kubelet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// pull returns the container's image, unless the Pod is deleted first. Like a real kubelet, it reports
// each failure in the same way, whether or not that will last, and tries again.
func (c *container) pull(ctx context.Context) (_ Image, isPulled bool) {
	image, exists := c.pod.Images[repositoryOf(c.spec.Image)]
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

func repositoryOf(image string) string {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}

// imageID names an image as containerd does in a container's status. Each tag has a digest of its own.
func imageID(image string) string {
	_, digest, _ := strings.Cut(image, "@")
	return repositoryOf(image) + "@" + cmp.Or(digest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image))))
}

// backOff is Kubernetes' delay after so many failures: 10 seconds, and twice that each time, up to 5 minutes.
func backOff(failures int) time.Duration {
	return min(10*time.Second<<min(failures-1, 5), 5*time.Minute)
}
