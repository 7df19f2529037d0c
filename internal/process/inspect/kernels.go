package inspect

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	entryOffset   = 24 // of the kernel's address, in a row of the grid table
	versionOffset = 20 // of e_version, in an ELF header
	// dumpRoom is enough for a dump under PyTorch, with some left for the job's own files.
	dumpRoom = 512 << 20
)

// Kernels has the driver write a core dump, and names the kernels in it. That destroys the process's contexts.
func Kernels(ctx context.Context, gpus []snapshot.GPU, pipe, file string) ([]string, error) {
	// The driver drops a request while another process is dumping the same GPU.
	for _, gpu := range gpus[:min(len(gpus), 1)] {
		name := fmt.Sprintf("collwatch-%d-%s.lock", os.Getuid(), gpu.BusID)
		if lock, err := os.OpenFile(filepath.Join(filepath.Dir(pipe), name), os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err == nil {
			defer lock.Close()
			_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(filepath.Dir(file), &disk) == nil && disk.Bavail*uint64(disk.Bsize) < dumpRoom {
		return nil, fmt.Errorf("%s has no room for a dump", filepath.Dir(file))
	}
	trigger, err := os.OpenFile(pipe, os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("the driver does not listen for a request: %w", err)
	}
	defer os.Remove(pipe)
	defer os.Remove(file)
	defer trigger.Close()
	if _, err := trigger.WriteString("1\n"); err != nil {
		return nil, err
	}
	// The table of sections comes last, so a dump that can be read is whole.
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if kernels, err := readKernels(file); err == nil {
			return kernels, nil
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
