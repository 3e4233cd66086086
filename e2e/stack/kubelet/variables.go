package kubelet

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// GCPercent is the GOGC of the cluster's programs, which are short of cores sooner than of memory.
const GCPercent = "300"

// variables is a container's environment.
type variables map[string]string

func (c *container) variables(ctx context.Context) (variables, error) {
	vars := variables{
		"PATH":                    "/usr/local/bin:/usr/bin:/bin",
		"GOGC":                    GCPercent,
		"HOME":                    "/",
		"HOSTNAME":                c.pod.object.Name,
		"KUBERNETES_SERVICE_HOST": c.pod.APIServer.Addr().String(),
		"KUBERNETES_SERVICE_PORT": strconv.Itoa(int(c.pod.APIServer.Port())),
	}
	for _, from := range c.spec.EnvFrom {
		var data map[string][]byte
		var err error
		if from.SecretRef != nil {
			data, err = c.pod.secret(ctx, from.SecretRef.Name, from.SecretRef.Optional)
		} else {
			data, err = c.pod.configMap(ctx, from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			vars[from.Prefix+key] = string(value)
		}
	}
	configMaps := map[string]map[string][]byte{} // Argo CD names one a hundred times
	for _, v := range c.spec.Env {
		var err error
		switch from := v.ValueFrom; {
		case from == nil:
			vars[v.Name] = vars.expand(v.Value)
		case from.FieldRef != nil:
			vars[v.Name] = c.pod.field(from.FieldRef)
		case from.SecretKeyRef != nil:
			ref := from.SecretKeyRef
			var data map[string][]byte
			if data, err = c.pod.secret(ctx, ref.Name, ref.Optional); err == nil {
				err = vars.setFrom(v.Name, data, ref.Key, ref.Optional)
			}
		case from.ConfigMapKeyRef != nil:
			ref := from.ConfigMapKeyRef
			if _, known := configMaps[ref.Name]; !known {
				configMaps[ref.Name], err = c.pod.configMap(ctx, ref.Name, ref.Optional)
			}
			if err == nil {
				err = vars.setFrom(v.Name, configMaps[ref.Name], ref.Key, ref.Optional)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return vars, nil
}

func (vars variables) setFrom(name string, data map[string][]byte, key string, optional *bool) error {
	if value, found := data[key]; found {
		vars[name] = string(value)
	} else if !isOptional(optional) {
		return fmt.Errorf("couldn't find key %s", key)
	}
	return nil
}

// field returns the fields that the programs under test ask for.
func (p *pod) field(ref *corev1.ObjectFieldSelector) string {
	return map[string]string{
		"metadata.name":      p.object.Name,
		"metadata.namespace": p.object.Namespace,
		"spec.nodeName":      NodeName,
		"status.podIP":       p.network.address.String(),
	}[ref.FieldPath]
}

var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand fills in $(NAME), and turns $$ into $.
func (vars variables) expand(s string) string {
	return variableReference.ReplaceAllStringFunc(s, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, found := vars[match[2:len(match)-1]]; found {
			return value
		}
		return match
	})
}

func (vars variables) list() (list []string) {
	for name, value := range vars {
		list = append(list, name+"="+value)
	}
	return list
}
