package logtext

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// maxNesting allows for a service that exports, as a string, the JSON of a container's runtime.
const maxNesting = 3

// longestSyntax is more than stands between two strings of JSON, spaces and numbers aside.
const longestSyntax = 8

// isJSON goes by a line's start, so that it holds for any layout, and for an export that is cut off.
func isJSON(line []byte) bool {
	line = bytes.TrimLeft(line, " \t[{,\ufeff")
	// In CSV, a quote is doubled.
	return len(line) > 0 && line[0] == '"' && (bytes.Contains(line, []byte(`":`)) || !bytes.Contains(line, []byte(`""`)))
}

// stringsOf yields the strings of a line of JSON, less the keys. A row of CSV may be taken for one, so it also yields what is between them.
func stringsOf(line []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var value []byte
		for start := bytes.IndexByte(line, '"'); start >= 0; start = bytes.IndexByte(line, '"') {
			if start > longestSyntax && !yield(line[:start]) {
				return
			}
			end := start + 1
			for ; end < len(line) && line[end] != '"'; end++ {
				if line[end] == '\\' {
					end++
				}
			}
			end = min(end+1, len(line))
			var err error
			if value, err = jsontext.AppendUnquote(value[:0], line[start:end]); err != nil {
				value = append(value[:0], line[start+1:end]...)
			}
			if line = line[end:]; !bytes.HasPrefix(line, []byte(":")) && !yield(value) {
				return
			}
		}
		if len(line) > longestSyntax {
			yield(line)
		}
	}
}
