package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/analysis/report/page"
	"github.com/collwatch/collwatch/internal/evidence"
	"github.com/collwatch/collwatch/internal/evidence/torchdump/export"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func init() { commands = append(commands, newDiagnoseCommand) }

// skippedShown bounds the skipped files that the text lists.
const skippedShown = 10

type diagnoseOptions struct {
	json        bool
	html        string
	exportTorch string
	run         int
}

// diagnosis is the JSON output. Its fields are only ever added.
type diagnosis struct {
	diagnose.Verdict
	Source     evidence.Source      `json:"source"`
	RanksRead  int                  `json:"ranks_read"`
	Skipped    []evidence.Skipped   `json:"skipped"`
	Stragglers []snapshot.Straggler `json:"stragglers,omitempty"`
}

func newDiagnoseCommand() *cobra.Command {
	var options diagnoseOptions
	cmd := &cobra.Command{
		Use:   "diagnose [DIR|FILE|-]...",
		Short: "Name the rank at fault, from collwatch's records, PyTorch's Flight Recorder dumps, a job's log or NCCL's RAS report",
		Long: "Reads the records, dumps, logs or RAS report of one run, in folders and in tar, gzip or zip files, and prints a verdict.\n" +
			"With - it reads standard input, and with no argument this user's records on this host.",
		Example: "  collwatch diagnose /shared/records\n  collwatch diagnose dumps/ --html verdict.html\n  collwatch diagnose slurm-1234.out\n  kubectl logs trainer-0 | collwatch diagnose -",
		RunE: func(cmd *cobra.Command, paths []string) error {
			return options.diagnose(paths, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.json, "json", false, "print the verdict as one JSON object")
	flags.StringVar(&options.html, "html", "", "also write a self-contained page to `FILE`")
	flags.StringVar(&options.exportTorch, "export-torch", "", "also write collwatch's records into `DIR`, for torchfrtrace")
	flags.IntVar(&options.run, "run", 0, "of several runs in collwatch's records, take the `N`th newest")
	return cmd
}

func (o diagnoseOptions) diagnose(paths []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if err := o.checkPage(); err != nil {
		return err
	}
	found, err := o.read(paths, stdin, stderr)
	if err != nil {
		return err
	}
	verdict, picture := found.Judge()
	result := diagnosis{verdict, found.Source, len(picture.Ranks), found.Skipped, picture.Stragglers}

	// The verdict comes first, so that a file which cannot be written does not cost it.
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(result)
	} else {
		_, err = fmt.Fprintln(stdout, report.Text(verdict)+report.SlowText(picture.Stragglers)+skippedText(result.Skipped))
	}
	return errors.Join(err, o.writePage(result, picture), o.export(found.Inputs, stderr))
}

func (o diagnoseOptions) read(paths []string, stdin io.Reader, stderr io.Writer) (*evidence.Evidence, error) {
	hint := ""
	if len(paths) == 0 {
		root, err := flightrecorder.Root(os.Getenv)
		if err != nil {
			return nil, err
		}
		paths, hint = []string{root.Path}, "; name a file or a folder, or - for standard input"
	}
	found, err := evidence.Read(paths, evidence.Options{Run: o.run, Stdin: stdin, Progress: readProgress(stderr)})
	switch {
	case err != nil:
		return nil, err
	case found.Source == "":
		return nil, errors.New("found no collwatch record or Flight Recorder dump that can be used, and no log with a timeout" + hint + skippedText(found.Skipped))
	case found.Source != evidence.Records && o.exportTorch != "":
		return nil, errors.New("--export-torch takes collwatch's records, and these files hold none")
	}
	return found, nil
}

// checkPage guards against "--html dumps/*", where the shell makes the first dump the page's name.
func (o diagnoseOptions) checkPage() error {
	info, _ := os.Stat(o.html)
	extension := strings.ToLower(filepath.Ext(o.html))
	if info == nil || info.Size() == 0 && !info.IsDir() || extension == ".html" || extension == ".htm" {
		return nil
	}
	if start, err := os.Open(o.html); err == nil {
		defer start.Close()
		if line, _ := bufio.NewReader(start).Peek(len(page.Doctype)); string(line) == page.Doctype {
			return nil
		}
	}
	return fmt.Errorf("--html would overwrite %s, which is not a page; name the page first, as in --html verdict.html", o.html)
}

func skippedLines(skipped []evidence.Skipped) []string {
	lines := make([]string, len(skipped))
	for i, s := range skipped {
		lines[i] = report.Printable(s.File + ": " + s.Reason)
	}
	return lines
}

func skippedText(skipped []evidence.Skipped) string {
	text := ""
	for _, line := range skippedLines(skipped[:min(len(skipped), skippedShown)]) {
		text += "\n  skipped:  " + line
	}
	if more := len(skipped) - skippedShown; more > 0 {
		text += fmt.Sprintf("\n  skipped:  and %d more files", more)
	}
	return text
}

func (o diagnoseOptions) writePage(result diagnosis, picture report.Picture) error {
	if o.html == "" {
		return nil
	}
	file, err := os.Create(o.html)
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	out := bufio.NewWriter(file)
	return errors.Join(page.Write(out, result.Verdict, picture, skippedLines(result.Skipped)), out.Flush(), file.Close())
}

func (o diagnoseOptions) export(inputs []diagnose.Input, stderr io.Writer) error {
	if o.exportTorch == "" {
		return nil
	}
	views := make([]*snapshot.Snapshot, len(inputs))
	for i, input := range inputs {
		views[i] = input.Snapshot
	}
	count, err := export.Write(o.exportTorch, views)
	if err != nil {
		return fmt.Errorf("--export-torch: %w", err)
	}
	_, err = fmt.Fprintf(stderr, "collwatch: wrote %d dumps to %s\n", count, report.Printable(o.exportTorch))
	return err
}
