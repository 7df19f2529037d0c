package torchdump

import (
	"strconv"
	"sync"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
)

// A pickle can repeat one large value a million times in a few bytes, so only this much of
// each part of an entry is looked at.
const (
	maxFields     = 64
	maxDimensions = 16
)

var readers = sync.Pool{New: func() any { return new(pickle.Reader) }}

// names lets a dump's entries share the few strings that they repeat.
type names map[string]Name

func decodePickle(data []byte) (*Dump, error) {
	reader := readers.Get().(*pickle.Reader)
	defer readers.Put(reader)
	top, err := reader.Load(data)
	if err != nil {
		return nil, err
	}
	dump, known := &Dump{}, names{}
	for key, value := range fields(top) {
		switch string(key) {
		case "pg_config":
			dump.Config, err = known.config(value)
		case "pg_status":
			dump.Status = known.status(value)
		case "entries":
			dump.Entries, err = known.entries(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return dump, nil
}

func (known names) config(groups pickle.Value) (map[string]Config, error) {
	configs, size := map[string]Config{}, 0
	for name, group := range groups.Pairs {
		var config Config
		for key, value := range fields(group) {
			switch string(key) {
			case "desc":
				config.Desc = known.of(value)
			case "ranks":
				config.Ranks = rankText(value)
				if size += len(config.Ranks); size > maxRankText {
					return nil, errRankText
				}
			}
		}
		configs[string(known.of(name))] = config
	}
	return configs, nil
}

func rankText(ranks pickle.Value) RankText {
	var listed []byte
	for _, rank := range ranks.Items {
		listed = append(strconv.AppendInt(listed, int64(number(rank)), 10), ' ')
	}
	return RankText(ranks.Bytes()) + RankText(listed)
}

func (known names) status(groups pickle.Value) map[string]Status {
	statuses := map[string]Status{}
	for id, group := range groups.Pairs {
		var status Status
		for key, value := range fields(group) {
			switch string(key) {
			case "last_enqueued_collective":
				status.Enqueued = number(value)
			case "last_completed_collective":
				status.Completed = number(value)
			}
		}
		statuses[string(known.of(id))] = status
	}
	return statuses
}

func (known names) entries(list pickle.Value) ([]Entry, error) {
	count := 0
	for range list.Items {
		count++
	}
	if count > MaxEntries {
		return nil, errTooManyEntries
	}
	entries := make([]Entry, count)
	for i, entry := range list.Items {
		for key, value := range fields(entry) {
			known.fill(&entries[i], key, value)
		}
	}
	known.readStacks(entries, list)
	return entries, nil
}

func (known names) fill(e *Entry, key []byte, value pickle.Value) {
	switch string(key) {
	case "record_id":
		e.RecordID = number(value)
	case "pg_id":
		e.LocalID = number(value)
	case "process_group":
		known.fillList(e.Group[:], value)
	case "collective_seq_id":
		e.CollectiveSeq = number(value)
	case "p2p_seq_id":
		e.TransferSeq = number(value)
	case "seq_id":
		e.OldSeq = number(value)
	case "profiling_name":
		e.Name = known.of(value)
	case "time_created_ns":
		e.CreatedNs = number(value)
	case "input_sizes":
		e.Inputs = tensors(value)
	case "output_sizes":
		e.Outputs = tensors(value)
	case "input_dtypes":
		known.fillList(e.InputTypes[:], value)
	case "state":
		e.State = known.of(value)
	case "retired":
		e.Retired = number(value) != 0
	case "timeout_ms":
		e.TimeoutMs = number(value)
	}
}

func (known names) fillList(out []Name, list pickle.Value) {
	for i, value := range list.Items {
		if i == len(out) {
			break
		}
		out[i] = known.of(value)
	}
}

func (known names) of(value pickle.Value) Name {
	if integer, ok := value.Int(); ok {
		return Name(strconv.FormatInt(integer, 10))
	}
	text := clip(value.Bytes())
	name, found := known[string(text)]
	if !found {
		name = Name(text)
		known[string(name)] = name
	}
	return name
}

func tensors(shapes pickle.Value) (t Tensors) {
	for i, shape := range shapes.Items {
		if i > 0 {
			return Tensors{}
		}
		t = Tensors{Single: true, Elements: 1}
		for d, dimension := range shape.Items {
			if d == maxDimensions {
				break
			}
			t.Elements *= uint64(max(number(dimension), 0))
		}
	}
	return t
}

func fields(dict pickle.Value) func(func([]byte, pickle.Value) bool) {
	return func(yield func([]byte, pickle.Value) bool) {
		count := 0
		for key, value := range dict.Pairs {
			if count++; count > maxFields || !yield(key.Bytes(), value) {
				return
			}
		}
	}
}

func number(value pickle.Value) Number {
	integer, ok := value.Int()
	if !ok {
		integer, _ = strconv.ParseInt(string(clip(value.Bytes())), 10, 64)
	}
	return Number(integer)
}

func clip(text []byte) []byte { return text[:min(len(text), maxName)] }
