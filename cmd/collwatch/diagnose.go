package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/report"
	"github.com/collwatch/collwatch/internal/report/page"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/torchdump"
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
	Source    string              `json:"source"`
	RanksRead int                 `json:"ranks_read"`
	Skipped   []torchdump.Skipped `json:"skipped"`
}

// testimony is what the files say, ready to be judged.
type testimony struct {
	source string
	inputs []diagnose.Input
	// dumps is nil for collwatch's records.
	dumps *torchdump.Job
}

const (
	sourceRecords = "collwatch"
	sourceDumps   = "pytorch"
)

func newDiagnoseCommand() *cobra.Command {
	var options diagnoseOptions
	cmd := &cobra.Command{
		Use:   "diagnose [DIR|FILE]...",
		Short: "Name the rank at fault, from collwatch's records or PyTorch's Flight Recorder dumps",
		Long: "Reads the records or dumps of one run, in folders of any depth, and prints a verdict.\n" +
			"With no argument it reads this user's records on this host.",
		Example: "  collwatch diagnose /shared/records\n  collwatch diagnose dumps/ --html verdict.html",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := options.diagnose(paths, cmd.OutOrStdout(), cmd.ErrOrStderr()); err != nil {
				return printableError{err}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.json, "json", false, "print the verdict as one JSON object")
	flags.StringVar(&options.html, "html", "", "also write a self-contained page to `FILE`")
	flags.StringVar(&options.exportTorch, "export-torch", "", "also write collwatch's records into `DIR`, for torchfrtrace")
	flags.IntVar(&options.run, "run", 0, "of several runs in collwatch's records, take the `N`th newest")
	return cmd
}

// printableError keeps the names of files and jobs from acting on the terminal.
type printableError struct{ error }

func (e printableError) Error() string { return report.PrintableLines(e.error.Error()) }

func (o diagnoseOptions) diagnose(paths []string, stdout, stderr io.Writer) error {
	if len(paths) == 0 {
		root, err := flightrecorder.Root(os.Getenv)
		if err != nil {
			return err
		}
		paths = []string{root.Path}
	}
	found, err := readEvidence(paths, stderr)
	if err != nil {
		return err
	}
	t, err := o.hear(found)
	if err != nil {
		return err
	}
	verdict, picture := diagnose.Explain(t.inputs)
	if t.dumps != nil {
		t.dumps.Annotate(&verdict)
	}
	result := diagnosis{verdict, t.source, len(picture.Ranks), found.allSkipped()}

	// The verdict comes first, so that a file which cannot be written does not cost it.
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(result)
	} else {
		_, err = fmt.Fprintln(stdout, report.Text(verdict)+skippedText(result.Skipped))
	}
	return errors.Join(err, o.writePage(result, picture), o.export(t, stderr))
}

// hear prefers collwatch's own records, which say more than dumps do.
func (o diagnoseOptions) hear(found *evidence) (testimony, error) {
	if len(found.records) > 0 {
		for _, path := range found.dumpPaths {
			found.skip(path, "a PyTorch dump beside collwatch's records; name the dumps alone to diagnose them")
		}
		inputs, err := chooseRun(found.records, o.run)
		return testimony{source: sourceRecords, inputs: inputs}, err
	}
	job, err := torchdump.Assemble(found.dumps)
	if err != nil {
		return testimony{}, err
	}
	found.skipped = append(found.skipped, job.Skipped...)
	switch {
	case len(job.Inputs) == 0:
		return testimony{}, errors.New("found no collwatch record or Flight Recorder dump that can be used" + skippedText(found.allSkipped()))
	case o.exportTorch != "":
		return testimony{}, errors.New("--export-torch takes collwatch's records, and these are PyTorch's dumps already")
	case o.run != 0:
		return testimony{}, errors.New("--run chooses among collwatch's records; for PyTorch's dumps, name the files of one run")
	}
	return testimony{sourceDumps, job.Inputs, job}, nil
}

func skippedLines(skipped []torchdump.Skipped) []string {
	lines := make([]string, len(skipped))
	for i, s := range skipped {
		lines[i] = report.Printable(s.File + ": " + s.Reason)
	}
	return lines
}

func skippedText(skipped []torchdump.Skipped) string {
	text := ""
	for _, line := range skippedLines(skipped[:min(len(skipped), skippedShown)]) {
		text += "\n  skipped:  " + line
	}
	if more := len(skipped) - skippedShown; more > 0 {
		text += fmt.Sprintf("\n  skipped:  and %d more files", more)
	}
	return text
}

func (o diagnoseOptions) writePage(result diagnosis, picture diagnose.Picture) error {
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

func (o diagnoseOptions) export(t testimony, stderr io.Writer) error {
	if o.exportTorch == "" {
		return nil
	}
	views := make([]*snapshot.Snapshot, len(t.inputs))
	for i, input := range t.inputs {
		views[i] = input.Snapshot
	}
	count, err := torchdump.Export(o.exportTorch, views)
	if err != nil {
		return fmt.Errorf("--export-torch: %w", err)
	}
	_, err = fmt.Fprintf(stderr, "collwatch: wrote %d dumps to %s\n", count, report.Printable(o.exportTorch))
	return err
}
