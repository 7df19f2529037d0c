package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/evidence/pickle"
	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/evidence/torchdump/infer"
	"github.com/collwatch/collwatch/internal/evidence/torchlog"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// magicSize is enough of a file's start to tell its kind.
	magicSize = 512
	// unknownSize stands for the size of a compressed stream.
	unknownSize = -1
)

var errUnrelated = errors.New("not a record, a dump, or a log with a timeout")

// file is one file's content, or the reason why it has none.
type file struct {
	// path goes on from an archive's path with the name inside it.
	path   string
	source Source
	record *snapshot.Snapshot
	onDisk bool
	dump   *infer.Digest
	log    []*torchlog.Line
	report *ras.Report
	hosts  []*inspected.Host
	// stream is standard input, if that is the file.
	stream io.Reader
	err    error
}

var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, torchdump.SniffSize) }}

// buffered lends a reader that can look far enough ahead to recognise a dump.
func buffered(from io.Reader) (in *bufio.Reader, release func()) {
	in = buffers.Get().(*bufio.Reader)
	in.Reset(from)
	return in, func() { buffers.Put(in) }
}

// reader reads one file on disk, and all that is packed in it.
type reader struct {
	files []*file
	// members and unpacked count the files and bytes that have come out of archives.
	members  int
	unpacked int64
	// piped says that the file can be read only once, and that its name says nothing.
	piped bool
}

func readFile(f *file) []*file {
	if f.err != nil {
		return []*file{f}
	}
	var r reader
	if err := r.open(f); err != nil {
		r.files = append(r.files, &file{path: f.path, err: err})
	}
	// A checkpoint is an archive too, and its members are of no interest.
	if !slices.ContainsFunc(r.files, func(f *file) bool { return !errors.Is(f.err, errUnrelated) }) {
		return []*file{{path: f.path, err: errUnrelated}}
	}
	return r.files
}

func (r *reader) open(f *file) error {
	if f.stream != nil {
		r.piped = true
		return r.read(f.path, io.MultiReader(f.stream), unknownSize, 0)
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return r.open(&file{path: f.path, stream: opened})
	}
	return r.read(f.path, opened, info.Size(), 0)
}

// read returns only the errors that end the reading of the whole file on disk.
func (r *reader) read(path string, from io.Reader, size int64, depth int) error {
	in, release := buffered(from)
	defer release()
	magic, err := in.Peek(magicSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if unpack := unpackerFor(magic); unpack != nil {
		if depth == MaxNesting {
			return fmt.Errorf("packed more than %d times over", MaxNesting)
		}
		return unpack(r, archive{path, in, from, size, depth + 1})
	}
	f := &file{path: path}
	switch {
	case len(magic) == 0:
		f.err = errors.New("the file is empty")
	case flightrecorder.Sniff(magic):
		f.source, f.onDisk = Records, depth == 0 && !r.piped
		f.err = f.readRecord(in, size)
	case torchdump.IsPickle(magic):
		f.err = f.readDump(in, size)
	default:
		f.err = f.readText(in, size)
	}
	if f.dump != nil && r.piped && r.members == 0 {
		f.err = errors.New("a dump's rank is only in its file's name; name the files, or pipe in a tar of them")
	}
	r.files = append(r.files, f)
	return nil
}

// readRecordOnDisk rereads the record of a live process if it was caught in the middle of a write.
func (f *file) readRecordOnDisk() error {
	target, err := filepath.EvalSymlinks(f.path)
	if err == nil {
		f.record, err = flightrecorder.Read(target)
	}
	return err
}

func (f *file) readRecord(in io.Reader, size int64) error {
	if f.onDisk {
		return f.readRecordOnDisk()
	}
	data, err := load(in, size, int64(flightrecorder.MaxFileSize))
	if err == nil {
		f.record, err = flightrecorder.Parse(data)
	}
	return err
}

// readDump leaves in as it was if it returns errUnrelated for a file that is short, or plainly no dump.
func (f *file) readDump(in *bufio.Reader, size int64) error {
	data, err := in.Peek(torchdump.SniffSize)
	switch {
	case errors.Is(err, io.EOF):
	case err != nil:
		return err
	case !torchdump.Sniff(data):
		return errUnrelated
	default:
		if data, err = load(in, size, torchdump.MaxFileSize); err != nil {
			return err
		}
	}
	dump, err := torchdump.Decode(data)
	mayBeCutShort := torchdump.IsPickle(data) && errors.Is(err, pickle.ErrCutOff)
	if errors.Is(err, torchdump.ErrNotADump) || err != nil && !mayBeCutShort && !torchdump.Sniff(data) {
		return errUnrelated
	} else if err == nil {
		f.source, f.dump = Dumps, infer.NewDigest(f.path, dump)
	}
	return err
}

// load reads to the end, unless that is past the limit.
func load(in io.Reader, size, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("larger than %d MiB", limit>>20)
	if size > limit {
		return nil, tooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead+1))
	if _, err := data.ReadFrom(io.LimitReader(in, limit+1)); err != nil {
		return nil, err
	}
	if int64(data.Len()) > limit {
		return nil, tooLarge
	}
	return data.Bytes(), nil
}
