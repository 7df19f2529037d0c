package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/cli/look"
	"github.com/collwatch/collwatch/internal/cli/run"
	"github.com/collwatch/collwatch/internal/evidence"
	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func init() { commands = append(commands, newInspectCommand) }

// storeLimit leaves time to look at a watched job from outside, if its store does not answer.
const storeLimit = 3 * time.Second

// inspection is the JSON output. What was seen comes first, so that diagnose knows the file by its start.
type inspection struct {
	Inspected *inspected.Host `json:"inspected,omitempty"`
	diagnosis
}

func newInspectCommand() *cobra.Command {
	var options diagnoseOptions
	cmd := &cobra.Command{
		Use:   "inspect [PID...]",
		Short: "Say what holds up a running job that was started without collwatch",
		Long: "Looks at the job's ranks on this host for five seconds, asks NCCL's RAS, and prints a verdict. The job is left as it was.\n" +
			"A launcher's pid stands for its workers. With no pid, it finds this user's job.\n" +
			"For several hosts, save each one's --json output, and give the files to 'collwatch diagnose'.",
		Example: "  collwatch inspect\n  srun --jobid 1234 --overlap --nodes 8 --ntasks-per-node 1 --output 'hang-%N.json' collwatch inspect --json\n  collwatch diagnose hang-*.json",
		RunE: func(cmd *cobra.Command, words []string) error {
			return options.inspect(cmd.Context(), words, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().BoolVar(&options.json, "json", false, "print one JSON object, with the verdict and all that was seen")
	cmd.Flags().StringVar(&options.html, "html", "", "also write a self-contained page to `FILE`")
	return cmd
}

func (o diagnoseOptions) inspect(ctx context.Context, words []string, stdout, stderr io.Writer) error {
	if err := o.checkPage(); err != nil {
		return err
	}
	job, err := findJob(words)
	if err != nil {
		return err
	}
	result, picture := inspection{}, report.Picture{}
	if status, err := statusOf(ctx, job); status != nil {
		result.diagnosis = diagnosis{status.Verdict, evidence.Records, len(status.Processes), []evidence.Skipped{}, status.Stragglers}
	} else {
		if err != nil {
			fmt.Fprintln(stderr, "collwatch: note: the job is watched, but its verdict cannot be had:", report.PrintableLines(err.Error()))
		}
		if result, picture, err = lookAt(job); err != nil {
			return err
		}
	}
	if o.json {
		err = json.NewEncoder(stdout).Encode(result)
	} else {
		_, err = fmt.Fprintln(stdout, report.Text(result.Verdict)+report.SlowText(result.Stragglers))
	}
	return errors.Join(err, o.writePage(result.diagnosis, picture))
}

func findJob(words []string) (look.Job, error) {
	var pids []int
	for _, word := range words {
		pid, err := strconv.Atoi(word)
		if err != nil || pid <= 0 {
			return look.Job{}, fmt.Errorf("%q is not a pid; files are for 'collwatch diagnose'", word)
		}
		pids = append(pids, pid)
	}
	jobs, err := look.Find(pids)
	switch {
	case err != nil:
		return look.Job{}, err
	case len(jobs) == 0:
		return look.Job{}, exitError{exitNoJob, errors.New("this user has no distributed job running on this host; name its pids, or use 'collwatch diagnose' for one that has ended")}
	case len(jobs) > 1:
		list := ""
		for _, job := range jobs {
			list += "\n  " + job.String()
		}
		return look.Job{}, fmt.Errorf("%d jobs are running; choose one with 'collwatch inspect PID':%s", len(jobs), list)
	}
	return jobs[0], nil
}

// statusOf returns nils for a job that is not watched.
func statusOf(ctx context.Context, job look.Job) (status *cluster.Status, err error) {
	pid, getenv := job.Watched()
	if pid == 0 {
		return nil, nil
	}
	root, err := flightrecorder.Root(getenv)
	if err != nil {
		return nil, err
	}
	records, _ := flightrecorder.Current(root)
	records = slices.DeleteFunc(records, func(r *snapshot.Snapshot) bool { return r.Process.PID != pid })
	if len(records) == 0 {
		return nil, fmt.Errorf("pid %d has no record", pid)
	}
	own := slices.MaxFunc(records, func(a, b *snapshot.Snapshot) int { return int(a.TakenAt - b.TakenAt) })
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	choice := jobChoice{store: getenv("COLLWATCH_STORE"), job: own.Job, attempt: own.Attempt}
	err = choice.withOnly(ctx, func(found *cluster.Status) error {
		status = found
		return nil
	})
	return status, err
}

func lookAt(job look.Job) (inspection, report.Picture, error) {
	installed, err := run.FindInstallation()
	if err != nil {
		return inspection{}, report.Picture{}, err
	}
	seen := job.Inspect(helper.Helper{Path: installed.Helper, Environ: os.Environ})
	found, err := evidence.OfInspections(seen)
	if err != nil {
		return inspection{}, report.Picture{}, err
	}
	verdict, picture := found.Judge()
	return inspection{seen, diagnosis{verdict, found.Source, len(picture.Ranks), found.Skipped, nil}}, picture, nil
}
