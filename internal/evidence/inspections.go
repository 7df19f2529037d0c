package evidence

import (
	"io"

	"github.com/collwatch/collwatch/internal/evidence/inspected"
)

// OfInspections is Read for what `collwatch inspect` has only just seen.
func OfInspections(hosts ...*inspected.Host) (*Evidence, error) {
	e := &Evidence{Source: Inspections, Skipped: []Skipped{}}
	return e, e.takeInspections([]*file{{hosts: hosts}})
}

func (f *file) readInspections(in io.Reader) error {
	text, err := load(in, 0, inspected.MaxSize)
	if err == nil {
		f.source = Inspections
		f.hosts, err = inspected.Parse(text)
	}
	return err
}

func (e *Evidence) takeInspections(files []*file) (err error) {
	var hosts []*inspected.Host
	for _, f := range files {
		hosts = append(hosts, f.hosts...)
	}
	if e.seen, err = inspected.Assemble(hosts); err == nil {
		e.Inputs = e.seen.Inputs
	}
	return err
}
