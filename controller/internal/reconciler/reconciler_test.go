package reconciler

import (
	"context"
	"testing"

	"github.com/fluxcd/pkg/artifact/config"
	"github.com/fluxcd/pkg/artifact/storage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// labelled finds every object, with these labels.
type labelled struct {
	client.Reader
	labels labels.Set
}

func (l labelled) Get(_ context.Context, _ client.ObjectKey, o client.Object, _ ...client.GetOption) error {
	o.SetLabels(l.labels)
	return nil
}

func TestAnObjectThatMovesToAnotherShardIsLetGo(t *testing.T) {
	files, err := storage.New(&config.Options{StoragePath: t.TempDir(), StorageAdvAddress: "localhost"})
	require.NoError(t, err)
	key := types.NamespacedName{Namespace: "team", Name: "shop"}
	r := &Reconciler{
		Live: labelled{labels: labels.Set{"shard": "b"}}, Shard: labels.Set{"shard": "a"}.AsSelector(), Storage: files,
		published: map[types.NamespacedName]publication{key: {}},
	}
	result, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
	require.NoError(t, err)
	assert.Zero(t, result)
	assert.Empty(t, r.published)
}
