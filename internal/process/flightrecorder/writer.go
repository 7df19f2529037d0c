package flightrecorder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// writer overwrites a record in place, and never touches the newest whole payload.
type writer struct {
	file   io.WriterAt
	newest slot
	writes int
}

func (w *writer) write(serial uint64, payload []byte) error {
	next := slot{serial, uint32(headerSize), uint32(len(payload))}
	if w.writes == 0 {
		if _, err := w.file.WriteAt(Frame(serial, payload), 0); err != nil {
			return err
		}
	} else {
		if next.end() > int64(w.newest.offset) {
			next.offset = uint32(w.newest.end())
		}
		if _, err := w.file.WriteAt(payload, int64(next.offset)); err != nil {
			return err
		}
		if _, err := w.file.WriteAt(next.encode(payload), int64(firstSlotAt+w.writes%2*slotSize)); err != nil {
			return err
		}
	}
	w.newest = next
	w.writes++
	return nil
}

// create does not follow a link, nor reuse a file.
func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// ErrTooLarge means that a snapshot passes MaxPayload even without its details.
var ErrTooLarge = fmt.Errorf("the snapshot is larger than %d MiB", MaxPayload>>20)

// Encode gives the JSON of value, which is snap or a struct that holds it. To fit
// MaxPayload it may replace snap's groups by ones that say that they were cut.
func Encode(value any, snap *snapshot.Snapshot) ([]byte, error) {
	payload, err := json.Marshal(value)
	if err != nil || len(payload) <= MaxPayload {
		return payload, err
	}
	snap.Groups = slices.Clone(snap.Groups)
	for i := range snap.Groups {
		group := &snap.Groups[i]
		if snap.Stall == nil || group.ID != snap.Stall.Group {
			group.Links, group.Pending, group.Members, group.Unwatched = nil, nil, nil, "cut to fit the record"
		}
	}
	if payload, err = json.Marshal(value); len(payload) > MaxPayload {
		return nil, errors.Join(ErrTooLarge, err)
	}
	return payload, err
}
