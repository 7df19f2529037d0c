package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

func TestEveryKeyExpires(t *testing.T) {
	server := storetest.StartRedis(t)
	s := open(t, server.URL())
	for _, kind := range store.Kinds {
		_, err := s.Create(t.Context(), store.Table{Job: table.Job, Kind: kind}, "a", nil)
		require.NoError(t, err)
	}
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	defer client.Close()
	keys := client.Keys(t.Context(), "*").Val()
	require.Len(t, keys, len(store.Kinds))
	for _, key := range keys {
		assert.InEpsilon(t, folder.Retention, client.TTL(t.Context(), key).Val(), 0.01)
	}
}

func TestThePasswordMayComeFromAVariableAndIsNeverShown(t *testing.T) {
	server := storetest.StartRedis(t, "--requirepass", "hunter2")
	require.NoError(t, open(t, server.URL(), "COLLWATCH_STORE_PASSWORD", "hunter2").Put(t.Context(), table, "a", nil))

	s := open(t, "redis://:hunter3@"+server.Address)
	err := s.Put(t.Context(), table, "a", nil)
	require.ErrorContains(t, err, "WRONGPASS")
	assert.NotContains(t, err.Error(), "hunter3")
	assert.Equal(t, server.URL(), s.String())
}

func TestAServerThatTheCADoesNotVouchForIsRefused(t *testing.T) {
	server, _ := storetest.StartRedisTLS(t)
	otherCA, _ := storetest.SelfSigned(t)
	assert.ErrorContains(t, open(t, "rediss://"+server.Address, "COLLWATCH_STORE_CA", otherCA).Put(t.Context(), table, "a", nil), "certificate")
}

func TestBadSettingsAreRefusedWithoutTheirPassword(t *testing.T) {
	for _, setting := range []string{
		"redis://", "redis:/:hunter2@127.0.0.1", "redis://:hunter2@", "redis://:hunter2@127.0.0.1:port", "redis://:hunter2@127.0.0.1/first",
		"redis://:hunter2@127.0.0.1?colour=hunter2", "redis://user:12/hunter2@127.0.0.1", "redis://user:12#hunter2@127.0.0.1",
		"redis://:hunter2%@127.0.0.1", "postgres://user:hunter2@127.0.0.1",
		"redis//:hunter2@127.0.0.1:6379", "redis;//:hunter2@localhost", "redis/user:hunter2@localhost", "//:hunter2@localhost", ":hunter2@localhost",
		"hunter2@localhost", "user:hunter2@localhost/0", "localhost:6379,password=hunter2", "localhost,Password=hunter2", "localhost:6379 hunter2",
		"redis://localhost,password=hunter2", "redis://:a@hunter2#b@localhost", "file:///:hunter2@localhost",
	} {
		_, err := store.Parse(setting, storetest.Env())
		require.ErrorContains(t, err, "COLLWATCH_STORE: ", setting)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestBadCAFilesAreRefused(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	good, _ := storetest.SelfSigned(t)
	for ca, scheme := range map[string]string{empty: "rediss", empty + "-missing": "rediss", good: "redis"} {
		_, err := store.Parse(scheme+"://127.0.0.1", storetest.Env("COLLWATCH_STORE_CA", ca))
		assert.ErrorContains(t, err, "COLLWATCH_STORE_CA: ")
	}
}

func TestOffIsNoStore(t *testing.T) {
	opener, err := store.Parse(` "OFF" `, storetest.Env())
	require.NoError(t, err)
	assert.Nil(t, opener)
}

func TestOddDirectoriesAreStillDirectories(t *testing.T) {
	for _, setting := range []string{"runs/12:30", "lr=0.1/store", "/home/me@corp/store", "/data//store", "./node1:6379", "redis"} {
		_, err := store.Parse(setting, storetest.Env())
		assert.NoError(t, err, setting)
	}
}
