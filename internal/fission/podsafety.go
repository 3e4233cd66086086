package fission

import (
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// podRules refuses the pod settings that Fission's webhook does from 1.24 on, because they lead out of the pod.
func (v *validation) podRules(o Object) {
	if !v.Version.Has(24) {
		return
	}
	refuse := func(path, field string) {
		v.errorf(o, "Fission 1.24 and later refuse spec.%s.%s; "+
			"remove it, or set fissionVersion to the older release that you run", path, field)
	}
	for _, path := range []string{
		"podspec", "runtime.podspec", "builder.podspec", "runtime.container", "builder.container",
	} {
		pod := node.Get(o.Spec(), strings.Split(path, ".")...)
		if pod == nil {
			continue
		}
		for _, field := range []string{"hostNetwork", "hostPID", "hostIPC", "serviceAccountName", "serviceAccount"} {
			if isSet(node.Get(pod, field)) {
				refuse(path, field)
			}
		}
		if slices.ContainsFunc(node.Items(pod, "volumes"), func(volume *node.Node) bool {
			return node.Get(volume, "hostPath") != nil
		}) {
			refuse(path, "volumes.hostPath")
		}
		containers := slices.Concat(node.Items(pod, "containers"), node.Items(pod, "initContainers"))
		if strings.HasSuffix(path, "container") {
			containers = []*node.Node{pod}
		}
		for _, c := range containers {
			for _, field := range v.unsafeFields(node.Get(c, "securityContext")) {
				refuse(path, "securityContext."+field)
			}
		}
		if o.Kind() == QueueTrigger {
			for _, field := range beyondConnector(pod) {
				refuse(path, field)
			}
		}
	}
}

func isSet(n *node.Node) bool {
	return n != nil && (len(n.Content) > 0 || n.Value != "" && !strings.EqualFold(n.Value, "false"))
}

func (v *validation) unsafeFields(securityContext *node.Node) (fields []string) {
	for _, field := range []string{"privileged", "allowPrivilegeEscalation"} {
		if isSet(node.Get(securityContext, field)) {
			fields = append(fields, field)
		}
	}
	for _, capability := range node.Items(securityContext, "capabilities", "add") {
		if capability.Value != "NET_BIND_SERVICE" && v.Version.Has(25) {
			fields = append(fields, "capabilities.add: "+capability.Value)
		}
	}
	return fields
}

// beyondConnector returns what a queue's connector pod may not set. It may set only where it runs, and its resources.
func beyondConnector(pod *node.Node) (fields []string) {
	for key, value := range node.Entries(pod) {
		if isSet(value) && !slices.Contains([]string{"containers", "nodeSelector", "tolerations", "affinity",
			"runtimeClassName"}, key.Value) {
			fields = append(fields, key.Value)
		}
	}
	for _, c := range node.Items(pod, "containers") {
		for _, field := range []string{
			"image", "command", "args", "env", "envFrom", "volumeMounts", "volumeDevices", "ports", "workingDir",
		} {
			if isSet(node.Get(c, field)) {
				fields = append(fields, "containers."+field)
			}
		}
	}
	return fields
}
