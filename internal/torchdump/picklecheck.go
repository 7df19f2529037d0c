package torchdump

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	opProto = 0x80
	opStop  = '.'
	opFrame = 0x95
	maxLine = 32
)

// effect is what an opcode does to the stack.
type effect uint8

const (
	refused  effect = iota
	inert           // nothing
	pushes          // a scalar, an empty container or an earlier value
	marks           // opens a run of values
	gathers         // turns the last `takes` values, or the open run, into a container
	fillsTop        // moves them into the container beneath
)

type opcode struct {
	effect effect
	// width is the bytes that follow; with counted, they give the length of more.
	width   int
	counted bool
	// line says that a short line of text follows instead.
	line  bool
	takes int
}

// dataOpcodes are those that build plain data. All that name or call code are missing.
var dataOpcodes = [256]opcode{
	opProto: {effect: inert, width: 1}, opFrame: {effect: inert, width: 8},
	'q': {effect: inert, width: 1}, 'r': {effect: inert, width: 4}, 0x94: {effect: inert},
	'h': {effect: pushes, width: 1}, 'j': {effect: pushes, width: 4},
	'N': {effect: pushes}, 0x88: {effect: pushes}, 0x89: {effect: pushes},
	'K': {effect: pushes, width: 1}, 'M': {effect: pushes, width: 2}, 'J': {effect: pushes, width: 4},
	'G': {effect: pushes, width: 8}, 'I': {effect: pushes, line: true},
	0x8a: {effect: pushes, width: 1, counted: true},
	0x8c: {effect: pushes, width: 1, counted: true}, 'X': {effect: pushes, width: 4, counted: true},
	'C': {effect: pushes, width: 1, counted: true}, 'B': {effect: pushes, width: 4, counted: true},
	'}': {effect: pushes}, ']': {effect: pushes}, ')': {effect: pushes},
	'(': {effect: marks},
	't': {effect: gathers}, 'l': {effect: gathers}, 'd': {effect: gathers},
	0x85: {effect: gathers, takes: 1}, 0x86: {effect: gathers, takes: 2}, 0x87: {effect: gathers, takes: 3},
	'e': {effect: fillsTop}, 'u': {effect: fillsTop}, 'a': {effect: fillsTop, takes: 1}, 's': {effect: fillsTop, takes: 2},
}

var errDamagedPickle = errors.New("damaged pickle")

// checkPickle refuses what the unpickler should never see: code, lengths that run past the
// end, which it would allocate unchecked, and data past the limits.
func checkPickle(data []byte) error {
	var stack depthStack
	for at, values := 0, 0; at < len(data); {
		code := data[at]
		op := &dataOpcodes[code]
		if code == opStop {
			return nil
		}
		if op.effect == refused {
			return fmt.Errorf("the pickle holds more than plain data (opcode 0x%02x at byte %d)", code, at)
		}
		if at += 1 + op.width; at > len(data) {
			return errCutOff
		}
		if op.line {
			end := bytes.IndexByte(data[at:min(len(data), at+maxLine)], '\n')
			if end < 0 {
				return errCutOff
			}
			at += end + 1
		}
		if op.counted || code == opFrame {
			length := littleEndian(data[at-op.width : at])
			if length > uint64(len(data)-at) {
				return errCutOff
			}
			if op.counted {
				at += int(length)
			}
		}
		if values++; values > maxValues {
			return errTooMany
		}
		if op.effect == pushes {
			stack.depths = append(stack.depths, 0)
		} else if err := stack.apply(op); err != nil {
			return err
		}
	}
	return errCutOff
}

func littleEndian(data []byte) (value uint64) {
	for i, b := range data {
		value |= uint64(b) << (8 * i)
	}
	return value
}

// depthStack mirrors the unpickler's stack, keeping only how deep each value is nested.
type depthStack struct {
	depths []uint8
	marks  []int
}

func (s *depthStack) apply(op *opcode) error {
	if op.effect == inert {
		return nil
	}
	if op.effect == marks {
		if s.marks = append(s.marks, len(s.depths)); len(s.marks) > MaxDepth {
			return errTooDeep
		}
		return nil
	}
	from := len(s.depths) - op.takes
	if op.takes == 0 {
		if len(s.marks) == 0 {
			return errDamagedPickle
		}
		from, s.marks = s.marks[len(s.marks)-1], s.marks[:len(s.marks)-1]
	}
	if from < 0 || from > len(s.depths) || from == 0 && op.effect == fillsTop {
		return errDamagedPickle
	}
	depth := uint8(1)
	for _, inner := range s.depths[from:] {
		depth = max(depth, inner+1)
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	if s.depths = s.depths[:from]; op.effect == gathers {
		s.depths = append(s.depths, depth)
	} else {
		s.depths[from-1] = max(s.depths[from-1], depth)
	}
	return nil
}
