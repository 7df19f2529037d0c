package inspect

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	entryOffset   = 24 // of the kernel's address, in a row of the grid table
	versionOffset = 20 // of e_version, in an ELF header
	// largestDump is several times one under PyTorch. It is kept in memory.
	largestDump = 1 << 30
)

// Kernels waits for the core dump that the driver is writing, and names the kernels in it.
func Kernels(ctx context.Context, file string) ([]string, error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		switch written, err := os.Stat(file); {
		case err != nil:
			return nil, err
		case written.Size() > largestDump:
			return nil, errors.New("the dump is larger than 1 GiB")
		}
		// The table of sections comes last, so a dump that can be read is whole.
		if kernels, err := readKernels(file); err == nil {
			return slices.DeleteFunc(kernels, func(name string) bool { return name == snapshot.MarkKernel }), nil
		}
	}
	return nil, errors.New("the driver wrote no dump in time")
}

func readKernels(path string) (kernels []string, err error) {
	dump, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	if len(sections(dump, ".cudbg.")) == 0 {
		return nil, errors.New("not a GPU's core dump")
	}
	unnamed := map[uint64]bool{}
	for _, table := range sections(dump, ".cudbg.gridtbl") {
		rows, err := table.Data()
		if err != nil {
			return nil, err
		}
		for row := range slices.Chunk(rows, max(int(cmp.Or(table.Entsize, table.Size)), 1)) {
			if len(row) >= entryOffset+8 {
				unnamed[binary.LittleEndian.Uint64(row[entryOffset:])] = true
			}
		}
	}
	for _, image := range sections(dump, ".cudbg.relfimg") {
		if len(unnamed) == 0 {
			break
		}
		symbols := symbolsOf(image)
		for address := range unnamed {
			if name := functionAt(symbols, address); name != "" {
				kernels = append(kernels, name)
				delete(unnamed, address)
			}
		}
	}
	if len(unnamed) > 0 {
		kernels = append(kernels, "?")
	}
	slices.Sort(kernels)
	return slices.Compact(kernels), nil
}

func sections(file *elf.File, prefix string) []*elf.Section {
	return slices.DeleteFunc(slices.Clone(file.Sections), func(s *elf.Section) bool { return !strings.HasPrefix(s.Name, prefix) })
}

func symbolsOf(image *elf.Section) (symbols []elf.Symbol) {
	data, _ := image.Data()
	// Older toolkits put their own version there, which debug/elf refuses.
	if len(data) >= versionOffset+4 {
		binary.LittleEndian.PutUint32(data[versionOffset:], uint32(elf.EV_CURRENT))
	}
	if module, err := elf.NewFile(bytes.NewReader(data)); err == nil {
		symbols, _ = module.Symbols()
	}
	return symbols
}
