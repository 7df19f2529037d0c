package torchdump

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

// A pickle can repeat one large value a million times in a few bytes, so only this much of
// each part of an entry is looked at.
const (
	maxFields     = 64
	maxDimensions = 16
)

func decodePickle(data []byte) (*rawDump, error) {
	data, omitted, err := sift(data)
	if err != nil {
		return nil, err
	}
	unpickler := pickle.NewUnpickler(bytes.NewReader(data))
	top, err := unpickler.Load()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamagedPickle, err)
	}
	raw := &rawDump{omitted: omitted}
	for _, field := range fields(top) {
		switch field.Key {
		case "pg_config":
			if raw.Config, err = pickledConfig(field.Value); err != nil {
				return nil, err
			}
		case "pg_status":
			raw.Status = pickledStatus(field.Value)
		case "entries":
			entries := items(field.Value)
			if len(entries)+omitted > MaxEntries {
				return nil, errTooManyEntries
			}
			raw.Entries = make([]rawEntry, len(entries))
			for i, entry := range entries {
				raw.Entries[i] = pickledEntry(entry)
			}
		}
	}
	return raw, nil
}

func pickledConfig(value any) (map[string]rawConfig, error) {
	configs, size := map[string]rawConfig{}, 0
	for _, group := range pairs(value) {
		var config rawConfig
		for _, field := range fields(group.Value) {
			switch field.Key {
			case "desc":
				config.Desc = text(field.Value)
			case "ranks":
				config.Ranks = pickledRanks(field.Value)
				if size += len(config.Ranks); size > maxRankText {
					return nil, errRankText
				}
			}
		}
		configs[text(group.Key)] = config
	}
	return configs, nil
}

func pickledRanks(value any) rankText {
	if list, ok := value.(string); ok {
		return rankText(list)
	}
	var ranks []string
	for _, rank := range items(value) {
		ranks = append(ranks, strconv.FormatInt(int64(integer(rank)), 10))
	}
	return rankText("[" + strings.Join(ranks, ", ") + "]")
}

func pickledStatus(value any) map[string]rawStatus {
	statuses := map[string]rawStatus{}
	for _, group := range pairs(value) {
		var status rawStatus
		for _, field := range fields(group.Value) {
			switch field.Key {
			case "last_enqueued_collective":
				status.Enqueued = integer(field.Value)
			case "last_completed_collective":
				status.Completed = integer(field.Value)
			}
		}
		statuses[text(group.Key)] = status
	}
	return statuses
}

func pickledEntry(value any) rawEntry {
	var e rawEntry
	for _, field := range fields(value) {
		key, _ := field.Key.(string)
		switch key {
		case "record_id":
			e.RecordID = integer(field.Value)
		case "pg_id":
			e.LocalID = integer(field.Value)
		case "process_group":
			e.Group = texts(field.Value, 2)
		case "collective_seq_id":
			e.CollectiveSeq = integer(field.Value)
		case "p2p_seq_id":
			e.TransferSeq = integer(field.Value)
		case "seq_id":
			e.OldSeq = integer(field.Value)
		case "profiling_name":
			e.Name = text(field.Value)
		case "time_created_ns":
			e.CreatedNs = integer(field.Value)
		case "input_sizes":
			e.InputSizes = firstShapes(field.Value)
		case "output_sizes":
			e.OutputSizes = firstShapes(field.Value)
		case "input_dtypes":
			e.InputTypes = texts(field.Value, 1)
		case "state":
			e.State = text(field.Value)
		case "retired":
			e.Retired = field.Value == true
		case "timeout_ms":
			e.TimeoutMs = integer(field.Value)
		}
	}
	return e
}

// firstShapes keeps two shapes: enough to tell one tensor from a list.
func firstShapes(value any) [][]number {
	tensors := items(value)
	shapes := make([][]number, min(len(tensors), 2))
	for i := range shapes {
		dimensions := items(tensors[i])
		shapes[i] = make([]number, min(len(dimensions), maxDimensions))
		for d := range shapes[i] {
			shapes[i][d] = integer(dimensions[d])
		}
	}
	return shapes
}

func pairs(value any) types.Dict {
	if dict, ok := value.(*types.Dict); ok {
		return *dict
	}
	return nil
}

func fields(value any) types.Dict {
	dict := pairs(value)
	return dict[:min(len(dict), maxFields)]
}

func items(value any) []any {
	switch sequence := value.(type) {
	case *types.List:
		return *sequence
	case *types.Tuple:
		return *sequence
	}
	return nil
}

func texts(value any, most int) []string {
	list := items(value)
	out := make([]string, min(len(list), most))
	for i := range out {
		out[i] = text(list[i])
	}
	return out
}

func text(value any) string {
	switch v := value.(type) {
	case string:
		return clip(v)
	case int:
		return strconv.Itoa(v)
	}
	return ""
}

func clip(name string) string { return name[:min(len(name), maxName)] }

func integer(value any) number {
	switch v := value.(type) {
	case int:
		return number(v)
	case string:
		parsed, _ := strconv.ParseInt(clip(v), 10, 64)
		return number(parsed)
	}
	return 0
}
