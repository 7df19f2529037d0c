package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// The limits of one pickle.
const (
	MaxDepth = 32
	// MaxValues bounds the memory that a file of tiny values can take.
	MaxValues = 1 << 25
)

// The reasons for which a pickle is not read, other than that it names code.
var (
	ErrCutOff  = errors.New("the file is cut off")
	ErrTooDeep = fmt.Errorf("nested deeper than %d levels", MaxDepth)
	ErrTooMany = fmt.Errorf("holds more than %d values", MaxValues)
	errDamaged = errors.New("damaged pickle")
)

// index is a position in the data or among the nodes. Node 0 stands for none.
type index = uint32

type node struct {
	kind  kind
	depth uint8
	// from and to are a scalar's bytes, or a container's first and last element. A reference
	// has its target in from.
	from, to index
	// next follows it in its container.
	next index
}

// Reader reuses its memory from one pickle to the next. Its zero value is ready.
type Reader struct {
	data        []byte
	nodes       []node
	stack, memo []index
	marks       []int
}

// Load indexes a pickle. The Value is good until the next Load, while data is left unchanged.
func (r *Reader) Load(data []byte) (Value, error) {
	*r = Reader{data[:min(len(data), math.MaxInt32)], append(r.nodes[:0], node{}), r.stack[:0], r.memo[:0], r.marks[:0]}
	for at := 0; at < len(r.data); {
		op := &opcodes[r.data[at]]
		from, to := at+1, at+1+int(op.width)
		if op.counted && to <= len(r.data) {
			from, to = to, to+r.number(from, to)
		} else if op.kind == decimal {
			line, _, _ := bytes.Cut(r.data[from:], []byte("\n"))
			to += len(line) + 1
		}
		if to > len(r.data) {
			break
		}
		var err error
		switch op.effect {
		case refused:
			err = fmt.Errorf("the pickle holds more than plain data (opcode 0x%02x at byte %d)", r.data[at], at)
		case stops:
			return r.result()
		case stores:
			err = r.store(from, to)
		case fetches:
			err = r.fetch(r.number(from, to))
		case pushes:
			if op.kind >= list {
				err = r.push(node{kind: op.kind, depth: 1})
			} else {
				err = r.push(node{kind: op.kind, from: index(from), to: index(to)})
			}
		case marks:
			if r.marks = append(r.marks, len(r.stack)); len(r.marks) > MaxDepth {
				err = ErrTooDeep
			}
		case gathers, appends:
			err = r.collect(op)
		case inert:
		}
		if err != nil {
			return Value{}, err
		}
		at = to
	}
	return Value{}, ErrCutOff
}

// number reads a length or a memo's key, which has one byte or four.
func (r *Reader) number(from, to int) int {
	if to == from+1 {
		return int(r.data[from])
	}
	return int(binary.LittleEndian.Uint32(r.data[from:to]))
}

func (r *Reader) result() (Value, error) {
	if len(r.stack) != 1 || len(r.marks) > 0 {
		return Value{}, errDamaged
	}
	return r.value(r.stack[0]), nil
}

func (r *Reader) push(n node) error {
	if len(r.nodes) > MaxValues {
		return ErrTooMany
	}
	r.stack, r.nodes = append(r.stack, index(len(r.nodes))), append(r.nodes, n)
	return nil
}

func (r *Reader) resolve(at index) *node {
	if n := &r.nodes[at]; n.kind != reference {
		return n
	}
	return &r.nodes[r.nodes[at].from]
}

func (r *Reader) store(from, to int) error {
	key := len(r.memo)
	if to > from {
		key = r.number(from, to)
	}
	if len(r.stack) == 0 || key > len(r.nodes)+math.MaxUint8 || key > MaxValues {
		return errDamaged
	}
	for len(r.memo) <= key {
		r.memo = append(r.memo, 0)
	}
	if r.memo[key] = r.stack[len(r.stack)-1]; r.nodes[r.memo[key]].kind == reference {
		r.memo[key] = r.nodes[r.memo[key]].from
	}
	return nil
}

func (r *Reader) fetch(key int) error {
	if key >= len(r.memo) || r.memo[key] == 0 {
		return errDamaged
	}
	return r.push(node{kind: reference, from: r.memo[key]})
}

// collect moves values from the stack into a new container, or into the one beneath them.
func (r *Reader) collect(op *opcode) error {
	first := len(r.stack) - int(op.takes)
	if op.takes == 0 {
		if len(r.marks) == 0 {
			return errDamaged
		}
		first, r.marks = r.marks[len(r.marks)-1], r.marks[:len(r.marks)-1]
	}
	if first < 0 || first > len(r.stack) || op.effect == appends && first == 0 || op.kind == dict && (len(r.stack)-first)%2 != 0 {
		return errDamaged
	}
	container := &node{kind: op.kind, depth: 1}
	if op.effect == appends {
		container = r.resolve(r.stack[first-1])
	}
	if container.kind != op.kind {
		return errDamaged
	}
	for _, at := range r.stack[first:] {
		if container.from == 0 {
			container.from = at
		} else {
			r.nodes[container.to].next = at
		}
		container.to, container.depth = at, max(container.depth, r.nodes[at].depth+1)
	}
	if r.stack = r.stack[:first]; container.depth > MaxDepth {
		return ErrTooDeep
	}
	if op.effect == gathers {
		return r.push(*container)
	}
	return nil
}
