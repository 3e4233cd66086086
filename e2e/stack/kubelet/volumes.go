package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volumeDir gives a claim a directory that outlasts the Pod, whichever PersistentVolume it is bound to.
func (p *pod) volumeDir(name string) string {
	for _, v := range p.object.Spec.Volumes {
		if v.Name == name && v.PersistentVolumeClaim != nil {
			return filepath.Join(p.Dir, "claims", p.object.Namespace, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return filepath.Join(p.dir, "volumes", name)
}

func (p *pod) writeVolumes(ctx context.Context) error {
	for _, volume := range p.object.Spec.Volumes {
		dir := p.volumeDir(volume.Name)
		sources, err := projectionsOf(volume)
		if err := errors.Join(err, os.MkdirAll(dir, 0o777), os.Chmod(dir, 0o777)); err != nil {
			return err
		}
		for _, source := range sources {
			files, err := p.project(ctx, source)
			if err := errors.Join(err, writeFiles(dir, files)); err != nil {
				return fmt.Errorf("volume %s: %w", volume.Name, err)
			}
		}
	}
	return nil
}

// projectionsOf describes any supported volume as a projected one.
func projectionsOf(v corev1.Volume) ([]corev1.VolumeProjection, error) {
	switch {
	case v.EmptyDir != nil, v.PersistentVolumeClaim != nil:
		return nil, nil
	case v.Projected != nil:
		return v.Projected.Sources, nil
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}, nil
	case v.ConfigMap != nil:
		source := &corev1.ConfigMapProjection{Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional}
		source.Name = v.ConfigMap.Name
		return []corev1.VolumeProjection{{ConfigMap: source}}, nil
	case v.Secret != nil:
		source := &corev1.SecretProjection{Items: v.Secret.Items, Optional: v.Secret.Optional}
		source.Name = v.Secret.SecretName
		return []corev1.VolumeProjection{{Secret: source}}, nil
	}
	return nil, fmt.Errorf("volume %s is of a kind that the test kubelet does not have", v.Name)
}

func (p *pod) project(ctx context.Context, source corev1.VolumeProjection) (map[string][]byte, error) {
	switch {
	case source.Secret != nil:
		data, err := p.secret(ctx, source.Secret.Name, source.Secret.Optional)
		return choose(data, source.Secret.Items), err
	case source.ConfigMap != nil:
		data, err := p.configMap(ctx, source.ConfigMap.Name, source.ConfigMap.Optional)
		return choose(data, source.ConfigMap.Items), err
	case source.ServiceAccountToken != nil:
		token, err := p.token(ctx, source.ServiceAccountToken.Audience)
		return map[string][]byte{source.ServiceAccountToken.Path: []byte(token)}, err
	case source.DownwardAPI != nil:
		files := map[string][]byte{}
		for _, item := range source.DownwardAPI.Items {
			files[item.Path] = []byte(p.field(item.FieldRef))
		}
		return files, nil
	}
	return nil, errors.New("it has a source that the test kubelet does not have")
}

func choose(data map[string][]byte, items []corev1.KeyToPath) map[string][]byte {
	if len(items) == 0 {
		return data
	}
	files := map[string][]byte{}
	for _, item := range items {
		if value, ok := data[item.Key]; ok {
			files[item.Path] = value
		}
	}
	return files
}

func isOptional(optional *bool) bool { return optional != nil && *optional }

func (p *pod) secret(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	secret, err := p.Client.CoreV1().Secrets(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && isOptional(optional) {
		return nil, nil
	}
	return secret.Data, err
}

func (p *pod) configMap(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	configMap, err := p.Client.CoreV1().ConfigMaps(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && isOptional(optional) {
		return nil, nil
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, err
}

// token returns a token that is bound to the Pod. It lasts long, since nothing renews it.
func (p *pod) token(ctx context.Context, audience string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(30 * 24 * 60 * 60)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.object.Name},
	}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	accounts := p.Client.CoreV1().ServiceAccounts(p.object.Namespace)
	request, err := accounts.CreateToken(ctx, p.object.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	return request.Status.Token, err
}
