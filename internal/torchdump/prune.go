package torchdump

import "hash/maphash"

// word is a string of a dump that decides what can be left out of it.
type word uint8

const (
	otherWord word = iota
	unreadKey
	stateKey
	transferKey
	seriesKey
	completedState
)

var words = map[string]word{
	"frames": unreadKey, "thread_name": unreadKey, "thread_id": unreadKey, "op_id": unreadKey, "output_dtypes": unreadKey,
	"duration_ms": unreadKey, "time_discovered_started_ns": unreadKey, "time_discovered_completed_ns": unreadKey,
	"state": stateKey, "completed": completedState, "is_p2p": transferKey, "pg_id": seriesKey, "profiling_name": seriesKey,
}

const (
	// entryMarks is how many runs are open around an entry: the dump's fields, and its entries.
	entryMarks = 2
	// seriesKept is how many of the last finished collectives of each series are read.
	seriesKept = 4
)

var seriesSeed = maphash.MakeSeed()

// bytesOf returns the opcodes of the ith of the last values in the output.
func (s *sifter) bytesOf(values []value, i int) []byte {
	if i+1 < len(values) {
		return s.out[values[i].start:values[i+1].start]
	}
	return s.out[values[i].start:]
}

// seriesOf returns 0 unless the fields are those of a finished collective.
func (s *sifter) seriesOf(fields []value) (series uint64) {
	completed, collective, parts := false, false, 0
	for i := 0; i < len(fields); i += 2 {
		switch fields[i].word {
		case stateKey:
			completed = fields[i+1].word == completedState
		case transferKey:
			collective = s.bytesOf(fields, i+1)[0] != opTrue
		case seriesKey:
			series, parts = series+maphash.Bytes(seriesSeed, s.bytesOf(fields, i+1)), parts+1
		default:
		}
	}
	if !completed || !collective || parts != 2 {
		return 0
	}
	return series
}

func (s *sifter) dropUnread(fields []value) {
	s.compact(fields, func(i int) bool {
		key := i &^ 1
		return fields[key].word == unreadKey && !fields[key].needed && !fields[key+1].needed
	})
}

// dropOldEntries keeps any entry that follows something other than a finished collective,
// since it may be what closes a batch.
func (s *sifter) dropOldEntries(entries []value) {
	later := map[uint64]int{}
	for _, entry := range entries {
		later[entry.series]++
	}
	s.compact(entries, func(i int) bool {
		entry := entries[i]
		later[entry.series]--
		old := entry.series != 0 && later[entry.series] >= seriesKept && !entry.needed && i > 0 && entries[i-1].series != 0
		if old {
			s.omitted++
		}
		return old
	})
}

// compact closes up the output over some of its last values.
func (s *sifter) compact(values []value, drop func(i int) bool) {
	if len(values) == 0 {
		return
	}
	kept := int(values[0].start)
	for i := range values {
		if !drop(i) {
			kept += copy(s.out[kept:], s.bytesOf(values, i))
		}
	}
	s.out = s.out[:kept]
}
