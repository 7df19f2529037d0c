package inspect

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/ianlancetaylor/demangle"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// object is an executable or a library. Its addresses are those in the file.
type object struct {
	path    string
	file    *elf.File
	unwinds frame.FrameDescriptionEntries
	symbols []elf.Symbol
	// lines is nil unless the object is the program's own, and was built with -g.
	lines *dwarf.Data
}

func (t *target) objectAt(pc uint64) (found *object, address uint64) {
	mapping := t.mappingAt(pc)
	if mapping == nil {
		return nil, 0
	}
	if _, tried := t.objects[mapping.Pathname]; !tried {
		t.objects[mapping.Pathname] = t.open(mapping.Pathname, int64(mapping.StartAddr), int(mapping.EndAddr-mapping.StartAddr))
	}
	if found = t.objects[mapping.Pathname]; found == nil {
		return nil, 0
	}
	offset := pc - uint64(mapping.StartAddr) + uint64(mapping.Offset)
	for _, segment := range found.file.Progs {
		if segment.Type == elf.PT_LOAD && offset-segment.Off < segment.Filesz {
			return found, offset - segment.Off + segment.Vaddr
		}
	}
	return nil, 0
}

func (t *target) open(path string, start int64, size int) *object {
	var content io.ReaderAt
	if path == "[vdso]" {
		image := make([]byte, size)
		_, _ = t.memory.ReadAt(image, start)
		content, path = bytes.NewReader(image), "<vdso>"
	} else if file, err := os.Open(path); err == nil {
		content = file
	} else {
		return nil
	}
	file, err := elf.NewFile(content)
	if err != nil {
		return nil
	}
	o := &object{path: path, file: file}
	if section := file.Section(".eh_frame"); section != nil {
		data, _ := section.Data()
		entries, _ := frame.Parse(data, binary.LittleEndian, 0, 8, section.Addr)
		o.unwinds = o.unwinds.Append(entries) // sorts them
	}
	if o.symbols, _ = file.Symbols(); len(o.symbols) == 0 {
		o.symbols, _ = file.DynamicSymbols()
	}
	if (snapshot.Frame{File: path}).IsOwn() {
		o.lines, _ = file.DWARF()
	}
	return o
}

// rulesAt also says where the function starts.
func (o *object) rulesAt(address uint64) (rules *frame.FrameContext, start uint64) {
	entry, err := o.unwinds.FDEForPC(address)
	if err != nil {
		return nil, 0
	}
	if rules, err = entry.EstablishFrame(address); err != nil {
		return nil, 0
	}
	return rules, entry.Begin()
}

// functionAt returns a name without parameters, or "".
func functionAt(symbols []elf.Symbol, address uint64) string {
	for _, symbol := range symbols {
		if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && address-symbol.Value < max(symbol.Size, 1) {
			return plainName(symbol.Name)
		}
	}
	return ""
}

func plainName(mangled string) string {
	return demangle.Filter(mangled, demangle.NoParams, demangle.NoTemplateParams, demangle.NoClones)
}

// framesAt has one more frame for each function that was inlined there.
func (o *object) framesAt(address uint64) snapshot.Stack {
	place := snapshot.Frame{Function: cmp.Or(functionAt(o.symbols, address), "?"), File: o.path}
	if o.lines == nil {
		return snapshot.Stack{place}
	}
	entries := o.lines.Reader()
	unit, err := entries.SeekPC(address)
	if err != nil {
		return snapshot.Stack{place}
	}
	table, _ := o.lines.LineReader(unit)
	row, found := rowAt(table, address)
	if !found {
		return snapshot.Stack{place}
	}
	var stack snapshot.Stack
	for _, inlined := range o.inlinedAt(entries, address) {
		file, _ := inlined.Val(dwarf.AttrCallFile).(int64)
		line, _ := inlined.Val(dwarf.AttrCallLine).(int64)
		if files := table.Files(); file < int64(len(files)) && files[file] != nil {
			stack = append(stack, snapshot.Frame{Function: place.Function, File: files[file].Name, Line: int(line)})
		}
		place.Function = o.nameOf(inlined)
	}
	stack = append(stack, snapshot.Frame{Function: place.Function, File: row.File.Name, Line: row.Line})
	slices.Reverse(stack)
	return stack
}

// rowAt reads the whole table, since its sequences need not be in order, as LineReader.SeekPC takes them to be.
func rowAt(table *dwarf.LineReader, address uint64) (row dwarf.LineEntry, found bool) {
	row.EndSequence = true
	for next := row; table != nil && table.Next(&next) == nil; row = next {
		if !row.EndSequence && row.Address <= address && address < next.Address {
			return row, row.File != nil
		}
	}
	return row, false
}

// inlinedAt reads on through a compilation unit, and has the outermost first.
func (o *object) inlinedAt(entries *dwarf.Reader, address uint64) (found []*dwarf.Entry) {
	for entry, _ := entries.Next(); entry != nil && entry.Tag != dwarf.TagCompileUnit; entry, _ = entries.Next() {
		if entry.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		ranges, _ := o.lines.Ranges(entry)
		if slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] }) {
			found = append(found, entry)
		}
	}
	return found
}

func (o *object) nameOf(entry *dwarf.Entry) string {
	for hops := 0; entry != nil && hops < 4; hops++ {
		if name, named := cmp.Or(entry.Val(dwarf.AttrLinkageName), entry.Val(dwarf.AttrName)).(string); named {
			return plainName(name)
		}
		origin, _ := cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset)
		entries := o.lines.Reader()
		entries.Seek(origin)
		entry, _ = entries.Next()
	}
	return "?"
}
