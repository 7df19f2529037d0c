package cluster

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store"
)

// overtakenStore has something happen just after the ranks' entries are read.
type overtakenStore struct {
	store.Store
	happen func()
}

func (o overtakenStore) Read(ctx context.Context, table store.Table, names ...string) ([]store.Item, error) {
	if table.Kind == store.Ranks {
		defer o.happen()
	}
	return o.Store.Read(ctx, table, names...)
}

func TestARankThatExitsWhileTheStatusIsReadIsNotDead(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, withBody)
		exit := sync.OnceFunc(func() {
			ranks[1].Leave(new(0), ample)
			ranks[1].kill(t)
		})
		running, err := Running(t.Context(), overtakenStore{job.store(), exit}, "")
		require.NoError(t, err)
		require.Len(t, running, 1)
		assert.Equal(t, Exited, running[0].Processes[1].Condition)
	})
}
