package flightrecorder

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// A reader that is held up while a live writer replaces both payloads has to read again.
const readAttempts = 3

// Read returns the newest whole snapshot in the record at path.
func Read(path string) (*snapshot.Snapshot, error) {
	for attempt := 1; ; attempt++ {
		record, _, err := folder.ReadFile(path, int64(MaxFileSize))
		if err != nil {
			return nil, err
		}
		snap, err := Parse(record)
		if !errors.Is(err, ErrDamaged) || attempt == readAttempts {
			return snap, err
		}
	}
}

// Parse returns the newest whole snapshot in a record's bytes.
func Parse(record []byte) (*snapshot.Snapshot, error) {
	snap := new(snapshot.Snapshot)
	if err := Decode(record, snap, snap); err != nil {
		return nil, err
	}
	return snap, nil
}

// Decode is Parse into value, which is snap or a struct that holds it.
func Decode(record []byte, value any, snap *snapshot.Snapshot) error {
	payload, err := Payload(record)
	if err != nil {
		return err
	}
	// This decoder is twice as fast as the standard one, and decoding is most of a large job's diagnosis.
	if err := json.Unmarshal(payload, value, jsontext.AllowDuplicateNames(true)); err != nil {
		return fmt.Errorf("the record's snapshot cannot be read: %w", err)
	}
	if snap.Version != snapshot.Version {
		return fmt.Errorf("the snapshot has version %d, and this collwatch reads version %d", snap.Version, snapshot.Version)
	}
	snap.Upgrade()
	snap.Groups = append([]snapshot.Group(nil), snap.Groups...) // without the room that decoding left
	return nil
}
