package reconciler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyASourcesOwnArtifactIsFetched(t *testing.T) {
	const host = "source-controller.flux-system.svc.cluster.local"
	for url, want := range map[string]bool{
		"http://" + host + "./gitrepository/team/shop/1.tar.gz":                   true,
		"http://" + host + "/gitrepository/team/shop/1.tar.gz":                    true,
		"http://" + host + "/gitrepository/other/shop/1.tar.gz":                   false,
		"http://" + host + "/gitrepository/team/shop/../../other/shop/1.tar.gz":   false,
		"http://" + host + "/gitrepository/team/shop/..%2F..%2Fother%2Fa%2F1.tgz": false,
		"http://" + host + ":8080/gitrepository/team/shop/1.tar.gz":               false,
		"http://" + host + ".example.com/gitrepository/team/shop/1.tar.gz":        false,
		"http://" + host + "@example.com/gitrepository/team/shop/1.tar.gz":        false,
		"file://" + host + "/gitrepository/team/shop/1.tar.gz":                    false,
	} {
		key := types.NamespacedName{Namespace: "team", Name: "shop"}
		assert.Equal(t, want, isServedBy([]string{host}, url, "GitRepository", key), url)
	}
}
