package stack_test

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// scale gives a Deployment so many pods, and waits until nothing leads to those that have gone.
func scale(t *testing.T, namespace, name string, replicas int) {
	t.Helper()
	itsPods := func() testkit.Objects {
		return slices.DeleteFunc(list(t, namespace, pod), func(o fission.Object) bool {
			return !strings.HasPrefix(o.Name(), name+"-")
		})
	}
	before, pods := itsPods(), testkit.Objects{}
	patch(t, deployment, namespace, name, fmt.Sprintf("spec: {replicas: %d}", replicas))
	eventually(t, func() string {
		pods = itsPods()
		ready := cmp.Or(field(get(t, deployment, namespace, name), "status.readyReplicas"), "0")
		return unless(ready == strconv.Itoa(replicas) && len(pods) == replicas, "%s has the pods %v", name,
			pods.Names())
	})
	for _, old := range before {
		isLeft := slices.ContainsFunc(pods, func(o fission.Object) bool { return o.ID() == old.ID() })
		if address := field(old, "status.podIP"); address != "" && !isLeft {
			forgetConnectionsTo(t, address)
		}
	}
}

// forgetConnectionsTo does for TCP what kube-proxy does only for UDP. Its rules may outlast a pod. A dial that they
// send there gets no answer, and for two minutes the kernel sends there any other that happens to have the same port.
func forgetConnectionsTo(t *testing.T, address string) {
	t.Helper()
	eventually(t, func() string {
		rules := in{}.Run(t, "nft", "list", "table", "ip", "kube-proxy")
		return unless(!strings.Contains(rules, "dnat to "+address+":"), "kube-proxy still leads to %s", address)
	})
	filter := &netlink.ConntrackFilter{}
	require.NoError(t, filter.AddIP(netlink.ConntrackReplySrcIP, net.ParseIP(address)))
	eventually(t, func() string { // it fails if one expires meanwhile
		_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.FAMILY_V4, filter)
		return unless(err == nil, "connections to %s are left: %v", address, err)
	})
}
