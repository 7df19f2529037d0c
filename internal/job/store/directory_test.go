package store_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/testing/outside"
)

func walk(t *testing.T, root string, visit func(path string, entry fs.DirEntry)) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if path != root {
			visit(path, entry)
		}
		return err
	}))
}

func TestTheDefaultDirectoryIsPrivate(t *testing.T) {
	temp := t.TempDir()
	require.NoError(t, open(t, "", "TMPDIR", temp).Put(t.Context(), table, "a", nil))
	require.FileExists(t, filepath.Join(temp, fmt.Sprint("collwatch-", os.Geteuid()), "store", table.Job, "ranks", "a"))
	walk(t, temp, func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	})
}

func TestAPlantedFolderIsRefused(t *testing.T) {
	for name, plant := range map[string]func(t *testing.T, path string){
		"a link": func(t *testing.T, path string) { require.NoError(t, os.Symlink(t.TempDir(), path)) },
		"another user's": func(t *testing.T, path string) {
			require.NoError(t, os.Mkdir(path, 0o777))
			outside.NeedsRoot(t)
			require.NoError(t, os.Chown(path, os.Geteuid()+1, -1))
		},
	} {
		for _, planted := range []string{fmt.Sprint("collwatch-", os.Geteuid()), table.Job} {
			t.Run(name+" "+planted, func(t *testing.T) {
				temp := t.TempDir()
				plant(t, filepath.Join(temp, planted))
				s := open(t, map[bool]string{true: temp}[planted == table.Job], "TMPDIR", temp)
				require.ErrorContains(t, s.Put(t.Context(), table, "a", nil), planted)
				_, err := s.Read(t.Context(), table, "a")
				require.ErrorContains(t, err, planted)
				inside, err := os.ReadDir(filepath.Join(temp, planted))
				require.NoError(t, err)
				assert.Empty(t, inside)
			})
		}
	}
}

func TestSweepRemovesOnlyAbandonedJobs(t *testing.T) {
	root := t.TempDir()
	s := open(t, root)
	require.NoError(t, s.Put(t.Context(), table, "a", nil))
	kept := []string{filepath.Join(root, "checkpoints", "ranks"), filepath.Join(root, folder.JobKey("with records", ""), "host")}
	for _, path := range kept {
		require.NoError(t, os.MkdirAll(path, 0o700))
	}
	past := time.Now().Add(-folder.Retention - time.Hour)
	walk(t, root, func(path string, _ fs.DirEntry) { require.NoError(t, os.Chtimes(path, past, past)) })
	fresh := store.Table{Job: folder.JobKey("fresh", ""), Kind: store.Ranks}
	require.NoError(t, s.Put(t.Context(), fresh, "a", nil))
	_, err := s.Now(t.Context(), table.Job)
	require.NoError(t, err)

	require.NoError(t, s.Sweep(t.Context()))
	assert.NoDirExists(t, filepath.Join(root, table.Job))
	for _, path := range append(kept, filepath.Join(root, fresh.Job)) {
		assert.DirExists(t, path)
	}
}

func TestAPipeOnAtableBlocksNobody(t *testing.T) {
	root := t.TempDir()
	s := open(t, root)
	require.NoError(t, s.Put(t.Context(), table, "a", nil))
	require.NoError(t, syscall.Mkfifo(filepath.Join(root, table.Job, "ranks", "pipe"), 0o600))
	items, err := s.Read(t.Context(), table, "pipe", "a")
	require.NoError(t, err)
	assert.Len(t, items, 1)
}

func TestAWriteSurvivesAnotherProcessRemovingTheEmptyFolders(t *testing.T) {
	s := open(t, t.TempDir())
	var writers sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		writers.Go(func() {
			for range 200 {
				assert.NoError(t, s.Put(t.Context(), table, name, nil))
				assert.NoError(t, s.Delete(t.Context(), table, name))
			}
		})
	}
	writers.Wait()
}

func TestRanksThatCreateARootTogetherLeaveItOpenToOtherUsers(t *testing.T) {
	for parent, want := range map[fs.FileMode]fs.FileMode{
		0o777 | fs.ModeSticky: 0o777 | fs.ModeSticky,
		0o770 | fs.ModeSetgid: 0o770 | fs.ModeSetgid | fs.ModeSticky,
		0o755:                 0o700,
	} {
		for range 200 {
			common := t.TempDir()
			require.NoError(t, os.Chmod(common, parent))
			s := open(t, filepath.Join(common, "a/b/c/d"))
			var ranks sync.WaitGroup
			for rank := range 4 {
				ranks.Go(func() { assert.NoError(t, s.Put(t.Context(), table, fmt.Sprint(rank), nil)) })
			}
			ranks.Wait()

			for _, made := range []string{"a", "a/b", "a/b/c", "a/b/c/d"} {
				info, err := os.Stat(filepath.Join(common, made))
				require.NoError(t, err)
				require.Equal(t, fs.ModeDir|want, info.Mode(), made)
				beside, err := os.ReadDir(filepath.Join(common, made, ".."))
				require.NoError(t, err)
				require.Len(t, beside, 1, "beside %s", made)
			}
			names, err := s.Names(t.Context(), table)
			require.NoError(t, err)
			require.Len(t, names, 4)
		}
	}
}
