package torchdump

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	opProto    = 0x80
	opStop     = '.'
	opFrame    = 0x95
	opLongPut  = 'r'
	opSetItems = 'u'
	opTrue     = 0x88
	opAppends  = 'e'
	opDict     = 'd'

	maxLine = 32
)

// effect is what an opcode does to the stack.
type effect uint8

const (
	refused  effect = iota
	inert           // nothing
	stores          // remembers the top value
	fetches         // pushes a remembered value
	pushes          // a scalar or an empty container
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
	'q': {effect: stores, width: 1}, opLongPut: {effect: stores, width: 4}, 0x94: {effect: stores},
	'h': {effect: fetches, width: 1}, 'j': {effect: fetches, width: 4},
	'N': {effect: pushes}, opTrue: {effect: pushes}, 0x89: {effect: pushes},
	'K': {effect: pushes, width: 1}, 'M': {effect: pushes, width: 2}, 'J': {effect: pushes, width: 4},
	'G': {effect: pushes, width: 8}, 'I': {effect: pushes, line: true},
	0x8a: {effect: pushes, width: 1, counted: true},
	0x8c: {effect: pushes, width: 1, counted: true}, 'X': {effect: pushes, width: 4, counted: true},
	'C': {effect: pushes, width: 1, counted: true}, 'B': {effect: pushes, width: 4, counted: true},
	'}': {effect: pushes}, ']': {effect: pushes}, ')': {effect: pushes},
	'(': {effect: marks},
	't': {effect: gathers}, 'l': {effect: gathers}, opDict: {effect: gathers},
	0x85: {effect: gathers, takes: 1}, 0x86: {effect: gathers, takes: 2}, 0x87: {effect: gathers, takes: 3},
	opAppends: {effect: fillsTop}, opSetItems: {effect: fillsTop}, 'a': {effect: fillsTop, takes: 1}, 's': {effect: fillsTop, takes: 2},
}

var errDamagedPickle = errors.New("damaged pickle")

// variableEnd returns where a counted or textual operand that begins at `at` ends.
func (op *opcode) variableEnd(data []byte, at int) (int, error) {
	if op.line {
		end := bytes.IndexByte(data[at:min(len(data), at+maxLine)], '\n')
		if end < 0 {
			return 0, errCutOff
		}
		return at + end + 1, nil
	}
	length := littleEndian(data[at-op.width : at])
	if length > uint64(len(data)-at) {
		return 0, errCutOff
	}
	return at + int(length), nil
}

// littleEndian reads an index or a length, which has one byte or four.
func littleEndian(data []byte) uint64 {
	if len(data) == 1 {
		return uint64(data[0])
	}
	return uint64(binary.LittleEndian.Uint32(data))
}

// memo describes a remembered value.
type memo struct {
	fetched bool
	word    word
}

// checkOpcodes refuses code, and lengths that run past the end, which the unpickler would
// allocate unchecked. It returns the pickle's length, and which memos are ever fetched.
func checkOpcodes(data []byte) (length int, memos []memo, err error) {
	for at, count, openMarks := 0, 0, 0; at < len(data); count++ {
		code := data[at]
		op := &dataOpcodes[code]
		if code == opStop {
			return at, memos, nil
		}
		if op.effect == refused {
			return 0, nil, fmt.Errorf("the pickle holds more than plain data (opcode 0x%02x at byte %d)", code, at)
		}
		if at += 1 + op.width; at > len(data) {
			break
		}
		switch {
		case count > maxValues:
			return 0, nil, errTooMany
		case op.counted || op.line:
			if at, err = op.variableEnd(data, at); err != nil {
				return 0, nil, err
			}
		case op.effect == fetches:
			index := littleEndian(data[at-op.width : at])
			if index > uint64(at)+256 {
				return 0, nil, errDamagedPickle
			}
			if missing := int(index) + 1 - len(memos); missing > 0 {
				memos = append(memos, make([]memo, missing)...)
			}
			memos[index].fetched = true
		case op.effect == marks:
			if openMarks++; openMarks > MaxDepth {
				return 0, nil, errTooDeep
			}
		case op.effect >= gathers && op.takes == 0:
			openMarks--
		}
	}
	return 0, nil, errCutOff
}
