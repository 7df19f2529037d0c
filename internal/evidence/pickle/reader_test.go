package pickle

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIntegers(t *testing.T) {
	for encoded, want := range map[string]int64{
		"K\xff": 255, "M\xff\xff": 65535, "J\xff\xff\xff\xff": -1, "\x8a\x00": 0, "\x8a\x02\x00\xff": -256, "I-12\n": -12, "\x88": 1,
		"\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x40": 1 << 62,
	} {
		value, err := new(Reader).Load([]byte("\x80\x02" + encoded + "."))
		require.NoError(t, err)
		got, ok := value.Int()
		assert.True(t, ok)
		assert.Equal(t, want, got, "%q", encoded)
	}
}

// holdsItself is x = ["a"]; x.append(x).
const holdsItself = "\x80\x02]q\x00(X\x01\x00\x00\x00aq\x01h\x00e."

func TestAListThatHoldsItself(t *testing.T) {
	value, err := new(Reader).Load([]byte(holdsItself))
	require.NoError(t, err)
	assert.Equal(t, 3, countTexts(value, 3))
}

func countTexts(v Value, depth int) (count int) {
	if v.Int(); len(v.Bytes()) > 0 || depth == 0 {
		return min(len(v.Bytes()), 1)
	}
	for _, item := range v.Items {
		count += countTexts(item, depth-1)
	}
	for key, value := range v.Pairs {
		count += countTexts(key, depth-1) + countTexts(value, depth-1)
	}
	return count
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(holdsItself))
	f.Add([]byte("\x80\x04}\x94(\x8c\x01a\x94K\x01h\x01N\x85\x94u."))
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, err := new(Reader).Load(data); err == nil {
			assert.LessOrEqual(t, countTexts(value, 1), len(data))
			countTexts(value, 3)
		}
	})
}
