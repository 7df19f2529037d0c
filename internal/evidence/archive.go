package evidence

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/collwatch/collwatch/internal/evidence/pickle"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
)

// The limits of one archive on disk.
const (
	// MaxNesting counts a tar.gz as two.
	MaxNesting  = 5
	MaxUnpacked = 16 << 30
)

// archive is a stream that holds other files.
type archive struct {
	path string
	// in reads from its start, and source is what lies under in.
	in, source io.Reader
	size       int64
	// depth is that of its members.
	depth int
}

type unpacker func(*reader, archive) error

func unpackerFor(magic []byte) unpacker {
	const tarMagicAt = 257
	starts := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	switch {
	case starts("\x1f\x8b"):
		return (*reader).readGzip
	case starts("PK\x03\x04"):
		return (*reader).readZip
	case bytes.HasPrefix(magic[min(len(magic), tarMagicAt):], []byte("ustar")):
		return (*reader).readTar
	case starts("\xfd7zXZ") || starts("\x28\xb5\x2f\xfd") || starts("BZh") || starts("7z\xbc\xaf"):
		return (*reader).refuse
	}
	return nil
}

func (r *reader) refuse(a archive) error {
	r.files = append(r.files, &file{path: a.path, err: errors.New("only tar, gzip and zip are read; unpack it first")})
	return nil
}

func (r *reader) readGzip(a archive) error {
	content, err := gzip.NewReader(a.in)
	if err == nil {
		err = r.read(a.path, &counted{content, r}, unknownSize, a.depth)
	}
	return plainly(err)
}

// counted keeps a compressed stream, which does not state its size, under the limit.
type counted struct {
	in io.Reader
	*reader
}

func (c *counted) Read(data []byte) (int, error) {
	count, err := c.in.Read(data)
	if c.unpacked += int64(count); c.unpacked > MaxUnpacked {
		return count, errTooLarge
	}
	return count, plainly(err)
}

var errTooLarge = fmt.Errorf("unpacks to more than %d GiB", MaxUnpacked>>30)

func (r *reader) readTar(a archive) error {
	members := tar.NewReader(a.in)
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = r.readMember(a, header.Name, header.FileInfo(), members)
		}
		if err != nil {
			return plainly(err)
		}
	}
}

// readZip needs the index at the archive's end, so one that is not a file on disk is held in memory.
func (r *reader) readZip(a archive) error {
	var whole io.ReaderAt
	if onDisk, ok := a.source.(*os.File); ok {
		whole = onDisk
	} else {
		data, err := load(a.in, a.size, torchdump.MaxFileSize)
		if err != nil {
			return err
		}
		whole, a.size = bytes.NewReader(data), int64(len(data))
	}
	members, err := zip.NewReader(whole, a.size)
	if err != nil {
		return err
	}
	for _, member := range members.File {
		content, err := member.Open()
		if err == nil {
			err = errors.Join(r.readMember(a, member.Name, member.FileInfo(), &counted{content, r}), content.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readMember(a archive, name string, info fs.FileInfo, content io.Reader) error {
	switch r.members++; {
	case r.members > MaxFiles:
		return fmt.Errorf("holds more than %d files", MaxFiles)
	case info.Size() < 0 || info.Size() > MaxUnpacked-r.unpacked:
		return errTooLarge
	case !info.Mode().IsRegular():
		return nil
	}
	return r.read(a.path+"/"+name, content, info.Size(), a.depth)
}

func plainly(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return pickle.ErrCutOff
	}
	return err
}
