package torchdump

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
)

// Number is an integer, which PyTorch writes bare in some places and quoted in others.
type Number int64

func (n *Number) UnmarshalJSON(data []byte) error {
	text := string(bytes.Trim(data, `"`))
	if text == "null" {
		return nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		// Tools such as jq rewrite nanosecond times in exponent form.
		float, floatErr := strconv.ParseFloat(text, 64)
		if floatErr != nil {
			return fmt.Errorf("%.40s is not a number", data)
		}
		value = int64(float)
	}
	*n = Number(value)
	return nil
}

// RankText is a list such as "[0, 1, 2]", quoted or not.
type RankText string

func (r *RankText) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*string)(r))
	}
	if string(data) != "null" {
		*r = RankText(data)
	}
	return nil
}

// Name is a string that is cut short if it is very long.
type Name string

func (n *Name) UnmarshalText(text []byte) error {
	*n = Name(clip(text))
	return nil
}

func (t *Tensors) UnmarshalJSON(data []byte) error {
	var shapes [][]Number
	err := json.Unmarshal(data, &shapes)
	if len(shapes) == 1 {
		*t = Tensors{Single: true, Elements: 1}
		for _, dimension := range shapes[0] {
			t.Elements *= uint64(max(dimension, 0))
		}
	}
	return err
}

func decodeJSON(data []byte) (*Dump, error) {
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	dump := &Dump{}
	if err := json.Unmarshal(data, dump); err != nil {
		if !bytes.Contains(data, []byte(`"pg_config"`)) && !bytes.Contains(data, []byte(`"profiling_name"`)) {
			return nil, ErrNotADump
		}
		return nil, fmt.Errorf("damaged JSON: %w", err)
	}
	return dump, nil
}

// checkJSON applies the limits before anything is allocated.
func checkJSON(data []byte) error {
	depth, objects, values, inString := 0, 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			if depth++; depth > pickle.MaxDepth {
				return pickle.ErrTooDeep
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
			if depth == 2 {
				objects++
			}
			if objects > 2*MaxEntries {
				return errTooManyEntries
			}
			if values > pickle.MaxValues {
				return pickle.ErrTooMany
			}
		}
	}
	if depth > 0 {
		return pickle.ErrCutOff
	}
	return nil
}
