package torchdump

import "encoding/binary"

// stackStart spares the stack its first doublings.
const stackStart = 256

// sifter copies a pickle opcode by opcode, mirroring the unpickler's stack.
type sifter struct {
	out   []byte
	stack []value
	marks []mark
	memos []memo
	// stored counts the memos, which newer protocols do not number.
	stored int
	// omitted counts the entries left out.
	omitted int
}

// value is a stretch of the output that builds one value.
type value struct {
	start int32
	depth uint8
	word  word
	// needed says that a memo in it is fetched later.
	needed bool
	// series is set for a finished collective, and equal for those of one name in one group.
	series uint64
}

type mark struct{ start, height int }

// sift checks a pickle against the limits, and returns it without unread fields, old finished
// collectives and memos that nothing fetches. Those are nearly all of the unpickler's work.
func sift(data []byte) (sifted []byte, omittedEntries int, err error) {
	length, memos, err := checkOpcodes(data)
	if err != nil {
		return nil, 0, err
	}
	s := sifter{out: make([]byte, 0, length), stack: make([]value, 0, stackStart), memos: memos}
	for at := 0; at < length; {
		op := &dataOpcodes[data[at]]
		operand, end := at+1, at+1+op.width
		switch op.effect {
		case pushes:
			v := value{start: int32(len(s.out))}
			if op.counted || op.line {
				operand = end
				end, _ = op.variableEnd(data, end) // checked above
				v.word = words[string(data[operand:end])]
			}
			s.stack, s.out = append(s.stack, v), append(s.out, data[at:end]...)
		case fetches:
			v := value{start: int32(len(s.out)), word: memos[littleEndian(data[operand:end])].word}
			s.stack, s.out = append(s.stack, v), append(s.out, data[at:end]...)
		case stores:
			err = s.store(data[operand:end])
		case marks:
			s.marks, s.out = append(s.marks, mark{len(s.out), len(s.stack)}), append(s.out, data[at])
		case gathers, fillsTop:
			err = s.collect(data[at])
		case inert, refused:
		}
		if err != nil {
			return nil, 0, err
		}
		at = end
	}
	return append(s.out, opStop), s.omitted, nil
}

// floor is the height of the stack below which the open run may not reach.
func (s *sifter) floor() int {
	if len(s.marks) == 0 {
		return 0
	}
	return s.marks[len(s.marks)-1].height
}

func (s *sifter) store(operand []byte) error {
	index := uint64(s.stored)
	if s.stored++; len(operand) > 0 {
		index = littleEndian(operand)
	}
	if index >= uint64(len(s.memos)) || !s.memos[index].fetched {
		return nil
	}
	if len(s.stack) == s.floor() {
		return errDamagedPickle
	}
	top := &s.stack[len(s.stack)-1]
	top.needed, s.memos[index].word = true, top.word
	s.out = binary.LittleEndian.AppendUint32(append(s.out, opLongPut), uint32(index))
	return nil
}

// collect moves values into a new container, or into the one beneath them.
func (s *sifter) collect(code byte) error {
	op := &dataOpcodes[code]
	from, start := len(s.stack)-op.takes, 0
	if op.takes == 0 {
		if len(s.marks) == 0 {
			return errDamagedPickle
		}
		open := s.marks[len(s.marks)-1]
		from, start, s.marks = open.height, open.start, s.marks[:len(s.marks)-1]
	}
	inPairs := code == opSetItems || code == opDict
	if from < s.floor() || from == s.floor() && op.effect == fillsTop || inPairs && (len(s.stack)-from)%2 != 0 {
		return errDamagedPickle
	}
	if op.takes > 0 {
		start = int(s.stack[from].start)
	}
	whole := value{start: int32(start), depth: 1}
	for _, inner := range s.stack[from:] {
		whole.depth, whole.needed = max(whole.depth, inner.depth+1), whole.needed || inner.needed
	}
	if whole.depth > MaxDepth {
		return errTooDeep
	}
	if code == opSetItems && len(s.marks) == entryMarks {
		s.stack[from-1].series = s.seriesOf(s.stack[from:])
		s.dropUnread(s.stack[from:])
	} else if code == opAppends && len(s.marks) == entryMarks-1 {
		s.dropOldEntries(s.stack[from:])
	}
	if s.stack, s.out = s.stack[:from], append(s.out, code); op.effect == gathers {
		s.stack = append(s.stack, whole)
	} else {
		top := &s.stack[from-1]
		top.depth, top.needed = max(top.depth, whole.depth), top.needed || whole.needed
	}
	return nil
}
