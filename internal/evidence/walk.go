package evidence

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// MaxFiles bounds the files in all folders together, and those in one archive. A job of 131,072 ranks
// leaves a record, an entry and a mark of presence for each.
const MaxFiles = 1_000_000

// listFiles walks the folders. It follows links, entering each folder once.
func listFiles(paths []string, stdin io.Reader) (files []*file, err error) {
	var queue []string
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case stdin != nil && (path == "-" || path == "/dev/stdin"):
			if !slices.ContainsFunc(files, func(f *file) bool { return f.stream != nil }) {
				files = append(files, &file{path: "standard input", stream: stdin})
			}
		case err != nil:
			return nil, err
		// PyTorch waits at a pipe of that name to be asked for a dump, and "dumps/*" may name it.
		case info.Mode()&fs.ModeNamedPipe != 0 && filepath.Ext(path) != ".pipe":
			files = append(files, &file{path: path})
		default:
			queue = append(queue, path)
		}
	}
	entered := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			var inside []string
			if inside, err = enter(path, entered); err == nil {
				if queue = append(queue, inside...); len(queue)+len(files) > MaxFiles {
					return nil, fmt.Errorf("more than %d files; name a smaller folder", MaxFiles)
				}
				continue
			}
		case err == nil && !info.Mode().IsRegular():
			err = errUnrelated // a pipe in a folder may never be written to
		}
		files = append(files, &file{path: path, err: err})
	}
	return files, nil
}

func enter(dir string, entered map[string]bool) ([]string, error) {
	target, err := filepath.EvalSymlinks(dir)
	if err != nil || entered[target] {
		return nil, err
	}
	entered[target] = true
	entries, err := os.ReadDir(dir)
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(dir, entry.Name())
	}
	return paths, err
}
