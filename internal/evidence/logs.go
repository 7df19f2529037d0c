package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/evidence/logtext"
	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/evidence/torchlog"
)

const (
	// MaxLogSize bounds the text that is searched for PyTorch's timeouts.
	MaxLogSize = 4 << 30
	// maxReportSize is room for what RAS writes as text about any job.
	maxReportSize = 16 << 20
	// maxDoubtful is the size up to which a file that may be binary is searched all the same.
	maxDoubtful = 16 << 20
)

func (f *file) readText(raw io.Reader, size int64) error {
	text := &io.LimitedReader{R: transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), N: MaxLogSize + 1}
	in, release := buffered(text)
	defer release()
	start, _ := in.Peek(torchdump.SniffSize)
	switch {
	case isBinary(start[:min(len(start), magicSize)], size):
		return errUnrelated
	case inspected.Sniff(start):
		return f.readInspections(in)
	case ras.SniffJSON(start) && size <= torchdump.MaxFileSize:
		data, err := load(in, size, torchdump.MaxFileSize)
		if err != nil {
			return err
		}
		return f.readLog(bytes.NewReader(data), logtext.Plain(data))
	}
	err := f.readDump(in, size)
	if errors.Is(err, errUnrelated) && size <= MaxLogSize {
		err = f.readLog(in, nil)
	}
	if size > MaxLogSize || text.N == 0 {
		return fmt.Errorf("larger than %d GiB", MaxLogSize>>30)
	}
	return err
}

// isBinary allows for the NULs that a crash or a rotation leaves in a log, and for UTF-16 with no mark.
func isBinary(start []byte, size int64) bool {
	start = bytes.TrimLeft(start, "\x00")
	isControl := func(b byte) bool { return b > 0 && b < '\a' || b > '\r' && b < '\x1b' }
	return bytes.IndexByte(start, 0) >= 0 && (size > maxDoubtful || slices.ContainsFunc(start, isControl))
}

// readLog also takes a report of RAS's that has been printed into the log. One in JSON is given, since its lines would be unpacked.
func (f *file) readLog(in io.Reader, inJSON []byte) error {
	log := torchlog.NewScanner()
	var report []byte
	err := logtext.Lines(in, func(line []byte) {
		if log.Take(line); ras.BeginsText(line) && (report == nil || len(report) >= maxReportSize) {
			report = []byte{}
		}
		if report != nil && len(report) < maxReportSize {
			report = append(append(report, line...), '\n')
		}
	})
	if err == nil {
		f.log, err = log.Lines()
	}
	if err != nil {
		return err
	}
	if inJSON != nil {
		report = inJSON
	}
	if f.source = Logs; report != nil {
		f.report, err = ras.Parse(report)
	}
	switch {
	case slices.ContainsFunc(f.log, (*torchlog.Line).IsFromWatchdog):
		return nil
	case f.report != nil:
		f.source = Reports
	case err == nil || errors.Is(err, ras.ErrNotAReport):
		if err = nil; !slices.ContainsFunc(f.log, (*torchlog.Line).IsCrash) {
			return errUnrelated
		}
	}
	return err
}

func (e *Evidence) takeLogs(files, reports []*file) {
	var lines []*torchlog.Line
	for _, f := range files {
		lines = append(lines, f.log...)
	}
	hang := torchlog.Assemble(lines)
	if hang == nil {
		for _, f := range files {
			e.skip(f.path, "it shows no rank waiting; add the logs of the ranks that timed out")
		}
		return
	}
	e.Inputs, e.notes, e.hang = hang.Inputs, hang.Notes, hang
	for _, f := range slices.Backward(slices.Concat(files, reports)) {
		if f.report != nil {
			e.notes = append(e.notes, f.report.Notes()...)
			break
		}
	}
}

// takeReports takes the last, since each is about the whole job.
func (e *Evidence) takeReports(files []*file) {
	last := files[len(files)-1]
	for _, f := range files[:len(files)-1] {
		e.skip(f.path, "only one report of RAS's is read, which is "+last.path)
	}
	e.Source, e.Inputs, e.notes, e.report = Reports, last.report.Inputs(), last.report.Notes(), last.report
}

// addLogsWords says what a snapshot has no place for, and lists last the suspects that wait themselves.
func addLogsWords(v *diagnose.Verdict, hang *torchlog.Hang) {
	for i, c := range v.Culprits {
		if crash := hang.Crashes[*c.Rank]; crash != nil && c.Kind == diagnose.ExitedRank {
			v.Culprits[i].Why += ": it " + crash.String()
			if len(v.Culprits) == 1 {
				v.Summary = strings.Replace(v.Summary, c.Why, v.Culprits[i].Why, 1)
				v.Evidence = slices.DeleteFunc(v.Evidence, func(line string) bool { return strings.HasSuffix(line, crash.String()) })
			}
			v.Advice = []string{"Mend what raised that error. The other ranks only timed out waiting for it."}
		}
	}
	if waits := func(c diagnose.Culprit) bool { return hang.Waiting[*c.Rank] }; v.Kind == diagnose.Unknown {
		last := slices.DeleteFunc(slices.Clone(v.Suspects), func(c diagnose.Culprit) bool { return !waits(c) })
		v.Suspects = append(slices.DeleteFunc(v.Suspects, waits), last...)
	}
	if hang.Bare && v.Kind == diagnose.Unknown {
		v.Advice = []string{"This log names no call. Diagnose PyTorch's Flight Recorder dumps, or rerun under 'collwatch run'."}
	}
	if v.Unseen.Count > 0 && v.Kind == diagnose.Unknown {
		v.Advice = []string{"Add the logs of the ranks that are unseen. If they have no timeout, read how they end, and check their hosts' kernel logs."}
	}
	if v.Kind == diagnose.Transport {
		v.Advice = append(v.Advice, "A log cannot show a GPU stuck before the operation, which looks the same: rerun under 'collwatch run'.")
	}
	if hang.Folded && len(v.Culprits) == 0 {
		v.Advice = append(v.Advice, "Diagnose the workers' own logs, in /tmp/ray/session_latest/logs on each host, or rerun with RAY_DEDUP_LOGS=0.")
	}
}

// addReportsWords takes back the waits that the snapshots had to assume, where the counts show none.
func addReportsWords(v *diagnose.Verdict, r *ras.Report) {
	switch {
	case r.IsIncomplete():
		for i := range v.Suspects {
			v.Suspects[i].Why = "does not answer RAS"
		}
		v.Summary, v.Operation, v.Waiting, v.Evidence = "RAS gets no answer from some of the job's processes", "", diagnose.RankSet{}, r.Notes()
		if v.Unseen.Count > 0 {
			v.Summary = "RAS gets no answer from " + v.Unseen.String()
		}
		v.Advice = []string{"Check that those processes run (ps -o stat PID), and that their hosts can be reached."}
	case v.Operation == "":
		v.Summary, v.Unseen = "RAS's counts do not show which rank is waited for", diagnose.RankSet{}
		v.Advice = []string{"If the job hangs, compare the ranks' stacks: 'collwatch inspect' does."}
	case len(v.Culprits) == 0:
		v.Advice = []string{"Take another report, since counts also differ in a job that is moving. If they stand still, 'collwatch inspect' adds the ranks' stacks."}
	}
}
