package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// quietRead is how long a read may take before it shows its progress.
const quietRead = 500 * time.Millisecond

// readProgress draws a bar on a terminal, once the read has proved long.
func readProgress(stderr io.Writer) func(files int) (advance func()) {
	return func(files int) func() {
		if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
			return func() {}
		}
		bar := progressbar.NewOptions(files,
			progressbar.OptionSetWriter(lateWriter{stderr, time.Now().Add(quietRead)}),
			progressbar.OptionSetDescription("reading"), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		return func() { _ = bar.Add(1) } // only drawing it can fail
	}
}

// lateWriter drops what is written before a given time.
type lateWriter struct {
	out  io.Writer
	from time.Time
}

func (w lateWriter) Write(data []byte) (int, error) {
	if time.Now().Before(w.from) {
		return len(data), nil
	}
	return w.out.Write(data)
}
