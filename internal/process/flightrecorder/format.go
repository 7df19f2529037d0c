// Package flightrecorder keeps each process's latest snapshot in a local file that is
// whole at every instant, so it outlives SIGKILL and can be read under a debugger.
package flightrecorder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	// Extension ends the name of every record.
	Extension = ".collwatch"
	// MaxPayload bounds one snapshot's JSON.
	MaxPayload = 8 << 20
	// MaxFileSize is the most that a writer's placing of two payloads can take.
	MaxFileSize = headerSize + 3*MaxPayload

	magic         = "COLLWATCH-RECORD"
	formatVersion = 1
	firstSlotAt   = len(magic) + 8
	slotSize      = 20
	headerSize    = firstSlotAt + 2*slotSize
)

var (
	// ErrNotRecord means that the bytes are some other kind of file.
	ErrNotRecord = errors.New("not a collwatch record")
	// ErrDamaged means that neither of a record's two snapshots is whole.
	ErrDamaged = errors.New("the record is cut off or damaged")

	order = binary.LittleEndian
)

// slot says where one payload lies.
type slot struct {
	serial         uint64
	offset, length uint32
}

func (s slot) end() int64 { return int64(s.offset) + int64(s.length) }

// encode gives the slot's bytes. The checksum covers the payload too, so a slot is
// valid only once both are written.
func (s slot) encode(payload []byte) []byte {
	raw := order.AppendUint64(make([]byte, 0, slotSize), s.serial)
	raw = order.AppendUint32(raw, s.offset)
	raw = order.AppendUint32(raw, s.length)
	return order.AppendUint32(raw, crc32.Update(crc32.ChecksumIEEE(raw), crc32.IEEETable, payload))
}

// Frame returns a whole record that holds one payload.
func Frame(serial uint64, payload []byte) []byte {
	record := make([]byte, headerSize, headerSize+len(payload))
	copy(record, magic)
	order.PutUint32(record[len(magic):], formatVersion)
	copy(record[firstSlotAt:], slot{serial, uint32(headerSize), uint32(len(payload))}.encode(payload))
	return append(record, payload...)
}

// Sniff reports whether a file that starts with prefix is a record.
func Sniff(prefix []byte) bool { return bytes.HasPrefix(prefix, []byte(magic)) }

// Payload returns the JSON of a record's newest whole snapshot, as a part of record.
func Payload(record []byte) ([]byte, error) {
	if !Sniff(record) {
		return nil, ErrNotRecord
	}
	if len(record) < headerSize {
		return nil, ErrDamaged
	}
	if version := order.Uint32(record[len(magic):]); version != formatVersion {
		return nil, fmt.Errorf("the record has format version %d, and this collwatch reads version %d", version, formatVersion)
	}
	var newest []byte
	var newestSerial uint64
	for at := firstSlotAt; at < headerSize; at += slotSize {
		raw := record[at : at+slotSize]
		s := slot{order.Uint64(raw), order.Uint32(raw[8:]), order.Uint32(raw[12:])}
		if s.length == 0 || s.length > MaxPayload || s.end() > int64(len(record)) {
			continue
		}
		payload := record[s.offset:s.end()]
		if (newest == nil || s.serial > newestSerial) && bytes.Equal(raw, s.encode(payload)) {
			newest, newestSerial = payload, s.serial
		}
	}
	if newest == nil {
		return nil, ErrDamaged
	}
	return newest, nil
}
