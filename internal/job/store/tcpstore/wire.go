// Package tcpstore is a client of PyTorch's TCPStore. The server belongs to the job, so the client has
// one connection, and only requests that are answered at once.
package tcpstore

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
)

// Verb is a request's number on the wire.
type Verb byte

// The requests. A key that is missing reads as empty.
const (
	validate Verb = 0
	// Set takes a key and a value.
	Set Verb = 1
	// CompareSet takes a key, the value that it must have and a new one. It gives the value that it then has.
	CompareSet Verb = 2
	// Delete takes a key.
	Delete Verb = 8
	// Get takes keys, and gives a value for each.
	Get Verb = 10
)

const (
	magic = 0x3C85F7CE
	// MaxValue is the largest that the server takes.
	MaxValue = 8 << 20
)

// Request is a verb and its arguments.
type Request struct {
	Verb   Verb
	Keys   []string
	Values [][]byte
}

// order is the server's own, which is this on every machine that runs NCCL.
var order = binary.LittleEndian

func (r Request) appendTo(out []byte) []byte {
	switch out = append(out, byte(r.Verb)); r.Verb {
	case validate:
		return order.AppendUint32(out, magic)
	case Get:
		out = order.AppendUint64(out, uint64(len(r.Keys)))
	default:
	}
	for _, key := range r.Keys {
		out = append(order.AppendUint64(out, uint64(len(key))), key...)
	}
	for _, value := range r.Values {
		out = append(order.AppendUint64(out, uint64(len(value))), value...)
	}
	return out
}

// readAnswer adds the values that the request gives.
func (r Request) readAnswer(in *bufio.Reader, values [][]byte) (_ [][]byte, err error) {
	switch r.Verb {
	case Delete:
		_, err = in.Discard(8)
	case CompareSet, Get:
		for i := 0; i < len(r.Keys) && err == nil; i++ {
			var value []byte
			value, err = readValue(in)
			values = append(values, value)
		}
	default:
	}
	return values, err
}

func readValue(in *bufio.Reader) ([]byte, error) {
	header, err := in.Peek(8)
	if err != nil {
		return nil, err
	}
	size := order.Uint64(header)
	if size > MaxValue {
		return nil, fmt.Errorf("it announces a value of %d bytes, which no TCPStore holds", size)
	}
	_, _ = in.Discard(8)
	value := make([]byte, size)
	_, err = io.ReadFull(in, value)
	return value, err
}
