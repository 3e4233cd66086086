package stack

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
)

// eventsService leads the name of Flux's notification-controller, which does not run here, to our web server.
const eventsService = `
apiVersion: v1
kind: Service
metadata: {name: notification-controller, namespace: flux-system}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: notification-controller
  namespace: flux-system
  labels: {kubernetes.io/service-name: notification-controller}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [%s]}]
`

func (c *Cluster) routeEvents(ctx context.Context) error {
	return c.apply(ctx, fmt.Appendf(nil, eventsService, c.node), "-f", "-")
}

type eventLog struct {
	mu     sync.Mutex
	bodies []string
}

func (l *eventLog) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a test that misses an event says so
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bodies = append(l.bodies, string(body))
}

// FluxEvents returns the JSON of each event that has been sent to Flux's notification-controller.
func (c *Cluster) FluxEvents() []string {
	c.events.mu.Lock()
	defer c.events.mu.Unlock()
	return slices.Clone(c.events.bodies)
}
