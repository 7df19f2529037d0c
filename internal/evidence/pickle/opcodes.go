package pickle

// Proto is the first byte of every pickle of protocol 2 or later.
const Proto = 0x80

type kind uint8

const (
	other kind = iota // None, a float or bytes
	falsehood
	truth
	unsigned
	signed
	decimal
	text
	list // or a tuple
	dict
	reference // to a value in the memo
)

// effect is what an opcode does to the stack.
type effect uint8

const (
	refused effect = iota
	inert
	stops
	stores  // puts the top value in the memo
	fetches // pushes a value from the memo
	pushes  // a scalar or an empty container
	marks
	gathers // makes a container of the last `takes` values, or of all since the mark
	appends // moves them into the container beneath
)

type opcode struct {
	effect effect
	kind   kind
	// width is the bytes that follow; with counted, they give the length of more.
	width   uint8
	counted bool
	takes   uint8
}

// opcodes lacks all that name or call code.
var opcodes = [256]opcode{
	Proto: {effect: inert, width: 1}, 0x95: {effect: inert, width: 8}, '.': {effect: stops}, '(': {effect: marks},

	'q': {effect: stores, width: 1}, 'r': {effect: stores, width: 4}, 0x94: {effect: stores},
	'h': {effect: fetches, width: 1}, 'j': {effect: fetches, width: 4},

	'N': {effect: pushes}, 'G': {effect: pushes, width: 8},
	'C': {effect: pushes, width: 1, counted: true}, 'B': {effect: pushes, width: 4, counted: true},
	0x88: {effect: pushes, kind: truth}, 0x89: {effect: pushes, kind: falsehood},
	'K': {effect: pushes, kind: unsigned, width: 1}, 'M': {effect: pushes, kind: unsigned, width: 2},
	'J': {effect: pushes, kind: signed, width: 4}, 0x8a: {effect: pushes, kind: signed, width: 1, counted: true},
	'I':  {effect: pushes, kind: decimal},
	0x8c: {effect: pushes, kind: text, width: 1, counted: true}, 'X': {effect: pushes, kind: text, width: 4, counted: true},
	']': {effect: pushes, kind: list}, ')': {effect: pushes, kind: list}, '}': {effect: pushes, kind: dict},

	't': {effect: gathers, kind: list}, 'l': {effect: gathers, kind: list}, 'd': {effect: gathers, kind: dict},
	0x85: {effect: gathers, kind: list, takes: 1}, 0x86: {effect: gathers, kind: list, takes: 2}, 0x87: {effect: gathers, kind: list, takes: 3},
	'e': {effect: appends, kind: list}, 'a': {effect: appends, kind: list, takes: 1},
	'u': {effect: appends, kind: dict}, 's': {effect: appends, kind: dict, takes: 2},
}
