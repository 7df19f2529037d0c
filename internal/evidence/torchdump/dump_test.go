package torchdump

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"a pickle that names code": {"\x80\x02cbuiltins\nlen\n)R.", "more than plain data"},
		"a length past the end":    {"\x80\x02X\xff\xff\xff\xffabc.", "cut off"},
		"a key without a value":    {"\x80\x02}(Nu.", "damaged pickle"},
		"deep marks":               {"\x80\x02" + strings.Repeat("](", 100) + ".", "nested deeper than 32"},
		"deep appends":             {"\x80\x02" + strings.Repeat("]", 100) + strings.Repeat("a", 99) + ".", "nested deeper than 32"},
		"deep tuples":              {"\x80\x02N" + strings.Repeat("\x85", 100) + ".", "nested deeper than 32"},
		"deep JSON":                {`{"entries":` + strings.Repeat("[", 100), "nested deeper than 32"},
		"too many entries":         {`{"entries":[` + strings.Repeat("0,", 3*MaxEntries) + "0]}", "more than 1048576 entries"},
		"another pickle":           {"\x80\x02]K\x01a.", "not a Flight Recorder dump"},
		"other JSON":               {`{"entries": "a log"}`, "not a Flight Recorder dump"},
		"a log":                    {"step 1 loss 2.3\n", "not a Flight Recorder dump"},
		"an entry without a group": {`{"pg_config": {}, "entries": [{"profiling_name": "nccl:all_reduce"}]}`, "entry 0 lacks"},
		"a word for a number":      {`{"pg_config": {}, "entries": [{"record_id": "seven"}]}`, "is not a number"},
	} {
		_, err := Decode([]byte(c.data))
		assert.ErrorContains(t, err, c.want, name)
	}
}
