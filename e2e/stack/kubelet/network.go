package kubelet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// Network is a bridge between the Node and its Pods. It has no route to anywhere else.
type Network struct {
	bridge *netlink.Bridge
	pods   netip.Prefix

	mu   sync.Mutex
	last netip.Addr
}

// NewNetwork sets up the current network namespace. The Node gets the first address of pods.
func NewNetwork(pods, services netip.Prefix) (*Network, error) {
	n := &Network{pods: pods, last: pods.Addr().Next()}
	// A bridge with no address of its own takes that of a port, and would change it as Pods come and go.
	n.bridge = &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	n.bridge.Name, n.bridge.HardwareAddr = "pods", net.HardwareAddr{2, 0, 0, 0, 0, 1}
	if err := netlink.LinkAdd(n.bridge); err != nil {
		return nil, fmt.Errorf("adding a bridge: %w", err)
	}
	// kube-proxy rewrites the address of a Service only once a packet has a route.
	toServices := &netlink.Route{LinkIndex: n.bridge.Index, Dst: ipNet(services)}
	set := func(name, value string) error { return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0) }
	return n, errors.Join(
		n.bringUp(n.bridge.Name, n.Node(), toServices), set("ip_forward", "1"),
		// That route leads back out of the bridge, so Linux would send the Pod a redirect. Its limit on ICMP would then
		// drop kube-proxy's refusal for a Service that has no pod, and each connection to one would hang.
		set("conf/all/send_redirects", "0"), set("conf/"+n.bridge.Name+"/send_redirects", "0"),
	)
}

// Node returns the Node's address.
func (n *Network) Node() netip.Addr { return n.pods.Addr().Next() }

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// bringUp configures loopback and one more link, in the calling thread's namespace.
func (n *Network) bringUp(name string, address netip.Addr, route *netlink.Route) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(address, n.pods.Bits()))}),
		netlink.LinkSetUp(link),
		netlink.RouteAdd(route),
	)
}

// podNetwork is one Pod's network namespace. Closing it takes the Pod off the bridge.
type podNetwork struct {
	netns.NsHandle
	address netip.Addr
}

func (n *Network) attach() (*podNetwork, error) {
	n.mu.Lock()
	n.last = n.last.Next() // no address is used twice
	p := &podNetwork{address: n.last}
	n.mu.Unlock()
	if err := onSpareThread(func() (err error) { p.NsHandle, err = netns.New(); return err }); err != nil {
		return nil, fmt.Errorf("adding a network namespace: %w", err)
	}
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name, cable.MasterIndex, cable.Flags = fmt.Sprintf("pod%x", p.address.AsSlice()), n.bridge.Index, net.FlagUp
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(p.NsHandle)
	if err := netlink.LinkAdd(cable); err != nil {
		return nil, errors.Join(fmt.Errorf("adding a veth pair: %w", err), p.Close())
	}
	return p, p.inside(func() error {
		return n.bringUp(cable.PeerName, p.address, &netlink.Route{Gw: n.Node().AsSlice()})
	})
}

// inside calls f in the Pod's namespace. A process that f starts stays there.
func (p *podNetwork) inside(f func() error) error {
	return onSpareThread(func() error {
		if err := netns.Set(p.NsHandle); err != nil {
			return err
		}
		return f()
	})
}

// onSpareThread calls f on a thread that runs nothing else afterwards, so that f may change its namespace.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: Go then ends the thread with the goroutine
		result <- f()
	}()
	return <-result
}
