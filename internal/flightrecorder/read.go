package flightrecorder

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store/folder"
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
	payload, err := Payload(record)
	if err != nil {
		return nil, err
	}
	snap := new(snapshot.Snapshot)
	if err := json.Unmarshal(payload, snap); err != nil {
		return nil, fmt.Errorf("the record's snapshot cannot be read: %w", err)
	}
	if snap.Version != snapshot.Version {
		return nil, fmt.Errorf("the snapshot has version %d, and this collwatch reads version %d", snap.Version, snapshot.Version)
	}
	snap.Upgrade()
	return snap, nil
}
