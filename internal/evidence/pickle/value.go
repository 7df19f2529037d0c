// Package pickle reads Python pickles that hold plain data: numbers, strings, lists, tuples and
// dicts. It builds no objects, but an index into the pickle's own bytes, so that what the caller
// does not look at costs next to nothing.
package pickle

import (
	"bytes"
	"encoding/binary"
	"strconv"
)

// Value is a part of a pickle. Asked for a type that it does not have, it gives that type's zero.
// A few bytes can repeat a large value many times, or make a list hold itself, so a caller must
// bound what it looks at.
type Value struct {
	reader *Reader
	node   *node
}

func (r *Reader) value(at index) Value { return Value{r, r.resolve(at)} }

// Bytes returns a string's content, which is part of the pickle's data.
func (v Value) Bytes() []byte {
	if v.node.kind != text {
		return nil
	}
	return v.reader.data[v.node.from:v.node.to]
}

// Int returns an integer of up to 64 bits, or a bool as 0 or 1.
func (v Value) Int() (value int64, ok bool) {
	switch v.node.kind {
	case falsehood, truth:
		return int64(v.node.kind - falsehood), true
	case decimal:
		value, err := strconv.ParseInt(string(bytes.TrimSpace(v.reader.data[v.node.from:v.node.to])), 10, 64)
		return value, err == nil
	case signed, unsigned:
		var word [8]byte
		size := copy(word[:], v.reader.data[v.node.from:v.node.to])
		value = int64(binary.LittleEndian.Uint64(word[:]))
		if spare := 64 - 8*size; v.node.kind == signed {
			value = value << spare >> spare
		}
		return value, v.node.to-v.node.from <= 8
	default:
		return 0, false
	}
}

// Items yields the elements of a list or a tuple, with their positions.
func (v Value) Items(yield func(int, Value) bool) {
	if v.node.kind != list {
		return
	}
	for i, at := 0, v.node.from; at != 0 && yield(i, v.reader.value(at)); i++ {
		at = v.reader.nodes[at].next
	}
}

// Pairs yields the keys and values of a dict.
func (v Value) Pairs(yield func(key, value Value) bool) {
	if v.node.kind != dict {
		return
	}
	for key := v.node.from; key != 0; {
		value := v.reader.nodes[key].next
		if !yield(v.reader.value(key), v.reader.value(value)) {
			return
		}
		key = v.reader.nodes[value].next
	}
}
