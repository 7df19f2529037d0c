// Package logtext gives back the lines that a program wrote, without what a terminal, a web page
// or a log service has added to them.
package logtext

import (
	"bufio"
	"bytes"
	"html"
	"io"
	"regexp"
	"strings"
)

// maxLine is the length from which a line is read in pieces.
const maxLine = 256 << 20

var (
	// tag leaves alone what Python prints, such as <module>.
	tag = regexp.MustCompile(`</?(?:span|div|pre|code|p|br|td|tr|li|a|b|i|em|strong|font|mark)(?: [^<>]*)?/?>`)
	// endsLine matches the tags that do.
	endsLine = regexp.MustCompile(`^<(?:br|/(?:div|p|tr|li)\b)`)

	characters = strings.NewReplacer(
		"\x00", "", "\u200b", "", "\ufeff", "", "\u00ad", "", "\u00a0", " ", "\u202f", " ", "“", `"`, "”", `"`, "’", "'",
		"^[[", "\x1b[", "ESC[", "\x1b[", "␛[", "\x1b[", "#033[", "\x1b[", // as cat, less, an editor and syslog show an escape
		"#012", "\n", "#011", "\t", `\[`, "[", `\]`, "]", `\_`, "_")
	// oddities are the starts of all that Plain removes.
	oddities = [][]byte{{0}, {0x1b}, {0xc2}, {0xe2}, {0xef}, {'\\'}, {'<'}, {'&'}, []byte("^["), []byte("#0"), []byte("ESC[")}
)

// Plain drops colours, markup, invisible characters, and the NULs that a crash or a rotation leaves in a file.
func Plain(text []byte) []byte {
	for _, oddity := range oddities {
		if bytes.Contains(text, oddity) {
			return []byte(plain(string(text)))
		}
	}
	return text
}

func plain(text string) string {
	if text = withoutEscapes(characters.Replace(text)); strings.Contains(text, "<") {
		text = tag.ReplaceAllStringFunc(text, func(tag string) string {
			if endsLine.MatchString(tag) {
				return "\n"
			}
			return ""
		})
	}
	return strings.ReplaceAll(html.UnescapeString(text), "\u00a0", " ")
}

// withoutEscapes drops a terminal's control sequences. A pattern would take most of the time for a coloured log.
func withoutEscapes(text string) string {
	var kept strings.Builder
	kept.Grow(len(text))
	for {
		before, rest, found := strings.Cut(text, "\x1b[")
		if kept.WriteString(before); !found {
			return kept.String()
		}
		end := strings.IndexFunc(rest, func(r rune) bool { return r < ' ' || r > '?' })
		if text = ""; end >= 0 {
			text = rest[end+1:]
		}
	}
}

// Lines calls take with each line, which it must not keep. Of an export in JSON, each string is a line or several.
func Lines(in io.Reader, take func(line []byte)) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), 2*maxLine)
	lines.Split(splitLine)
	for lines.Scan() {
		unpack(lines.Bytes(), take, maxNesting)
	}
	return lines.Err()
}

// splitLine also ends a line where a progress bar does, and passes over a hole.
func splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if hole := len(data) - len(bytes.TrimLeft(data, "\x00")); hole > 0 {
		return hole, []byte{}, nil
	}
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = bytes.LastIndexByte(data, '\r')
	}
	switch {
	case end >= 0:
		return end + 1, data[:end], nil
	case atEOF && len(data) > 0 || len(data) >= maxLine:
		return len(data), data, nil
	}
	return 0, nil, nil
}

func unpack(text []byte, take func(line []byte), depth int) {
	if depth > 0 && isJSON(text) {
		for value := range stringsOf(text) {
			unpack(value, take, depth-1)
		}
		return
	}
	for line := range bytes.SplitSeq(Plain(text), []byte("\n")) {
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			if len(part) > 0 {
				take(part)
			}
		}
	}
}
