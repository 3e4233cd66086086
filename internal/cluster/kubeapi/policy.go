package kubeapi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PolicyAgainst names one of a pod's namespace's NetworkPolicies, if together they keep the pods that have some labels
// from one of its ports. It returns "" if a rule may let them in, by an address or a namespace's labels.
func PolicyAgainst(
	policies []networkingv1.NetworkPolicy, fromNamespace string, from map[string]string, to corev1.Pod, port int,
) (name string) {
	isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
		isOfNamespace := fromNamespace == to.Namespace
		if peer.NamespaceSelector != nil {
			isOfNamespace = maySelectNamespace(*peer.NamespaceSelector, fromNamespace)
		}
		return peer.IPBlock != nil || isOfNamespace && (peer.PodSelector == nil || selects(*peer.PodSelector, from))
	}
	hasPort := func(p networkingv1.NetworkPolicyPort) bool {
		return p.Port == nil || p.Port.Type == intstr.String || p.Port.IntValue() == port ||
			p.EndPort != nil && p.Port.IntValue() <= port && port <= int(*p.EndPort)
	}
	admits := func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, hasPort)) &&
			(len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer))
	}
	for _, policy := range policies {
		switch spec := policy.Spec; {
		case !slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress), !selects(spec.PodSelector, to.Labels):
		case slices.ContainsFunc(spec.Ingress, admits):
			return ""
		default:
			name = policy.Name
		}
	}
	return name
}

func selects(selector metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// maySelectNamespace goes by the one label that each has, since we may not read the others.
func maySelectNamespace(selector metav1.LabelSelector, namespace string) bool {
	name, isNamed := selector.MatchLabels[corev1.LabelMetadataName]
	byName := metav1.LabelSelector{MatchExpressions: slices.DeleteFunc(slices.Clone(selector.MatchExpressions),
		func(r metav1.LabelSelectorRequirement) bool { return r.Key != corev1.LabelMetadataName })}
	return (!isNamed || name == namespace) && selects(byName, map[string]string{corev1.LabelMetadataName: namespace})
}
