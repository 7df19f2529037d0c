package torchdump

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// number is an integer, which PyTorch writes bare in some places and quoted in others.
type number int64

func (n *number) UnmarshalJSON(data []byte) error {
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
	*n = number(value)
	return nil
}

// rankText is a list such as "[0, 1, 2]", quoted or not.
type rankText string

func (r *rankText) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*string)(r))
	}
	if string(data) != "null" {
		*r = rankText(data)
	}
	return nil
}

func decodeJSON(data []byte) (*rawDump, error) {
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	raw := &rawDump{}
	if err := json.Unmarshal(data, raw); err != nil {
		if !bytes.Contains(data, []byte(`"pg_config"`)) && !bytes.Contains(data, []byte(`"profiling_name"`)) {
			return nil, ErrNotADump
		}
		return nil, fmt.Errorf("damaged JSON: %w", err)
	}
	return raw, nil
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
			if depth++; depth > MaxDepth {
				return errTooDeep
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
			if values > maxValues {
				return errTooMany
			}
		}
	}
	if depth > 0 {
		return errCutOff
	}
	return nil
}
