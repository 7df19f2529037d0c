package sharedlog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

func newFile(t *testing.T) *os.File {
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func newPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return writer
}

func TestOneRankSpeaksForALog(t *testing.T) {
	root, began, file := folder.Root{Path: t.TempDir()}, time.Now(), newFile(t)
	claim := func(speaker int, job string, log *os.File, topic string) bool {
		return Log{int(log.Fd()), root, job, speaker, began}.Claim(topic)
	}
	assert.True(t, claim(1, "job", file, "warning"))
	assert.False(t, claim(2, "job", file, "warning"))
	assert.True(t, claim(1, "job", file, "warning"), "its own next line")
	assert.True(t, claim(2, "job", file, "timeout"), "another topic")
	assert.True(t, claim(3, "job", newFile(t), "warning"), "a file of its own")
	assert.True(t, claim(4, "other", file, "warning"), "another job")

	assert.True(t, claim(5, "job", newPipe(t), "warning"))
	assert.False(t, claim(6, "job", newPipe(t), "warning"), "pipes lead to one launcher")

	began = time.Now()
	assert.True(t, claim(7, "job", file, "warning"), "a later attempt")
}

func TestWithNowhereToAgreeEveryRankSpeaks(t *testing.T) {
	file := newFile(t)
	for speaker := range 2 {
		assert.True(t, Log{Descriptor: int(file.Fd()), Root: folder.Root{Path: file.Name()}, Speaker: speaker}.Claim("warning"))
	}
}

func TestALineStartsAtTheMargin(t *testing.T) {
	file, pipe := newFile(t), int(newPipe(t).Fd())
	assert.Empty(t, Break(int(file.Fd()), true))
	_, _ = file.WriteString("\r 30%|###   |")
	assert.Equal(t, "\n", Break(int(file.Fd()), false))
	_, _ = file.WriteString("\n")
	assert.Empty(t, Break(int(file.Fd()), true))

	assert.Equal(t, "\n", Break(pipe, true))
	assert.Empty(t, Break(pipe, false))
}
