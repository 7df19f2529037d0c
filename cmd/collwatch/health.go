package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
)

const exitUnhealthy = 1

func init() { commands = append(commands, newHealthCommand) }

func newHealthCommand() *cobra.Command {
	var job string
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 1 if a watched process on this host is stalled or has failed",
		Long: `Exit with 1 if a watched process on this host is stalled or has failed, and with 0 otherwise.

It reads only the flight records in COLLWATCH_RECORD_DIR, so it suits a Kubernetes probe.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root, err := flightrecorder.Root(os.Getenv)
			if err != nil {
				return err
			}
			if root.Path == "" {
				return errors.New("COLLWATCH_RECORD_DIR is off, so there are no records to judge by")
			}
			processes, err := cluster.OnThisHost(root, cmp.Or(job, os.Getenv("COLLWATCH_JOB")))
			if err != nil {
				return fmt.Errorf("cannot read the records: %w", err)
			}
			return printHealth(cmd.OutOrStdout(), processes, folder.Full(root.Path))
		},
	}
	cmd.Flags().StringVar(&job, "job", "", "judge only this job's processes (default $COLLWATCH_JOB, or all)")
	return cmd
}

// printHealth passes a process that is unwatched: a fault in collwatch must not get its host killed.
func printHealth(out io.Writer, processes []cluster.ProcessStatus, full error) (err error) {
	counts := countConditions(processes)
	bad, blind := counts[cluster.Stalled]+counts[cluster.Failed], counts[cluster.Unwatched]+counts[cluster.Silent]
	for _, p := range processes {
		if p.HoldsUp {
			bad++
		}
	}
	switch {
	case bad > 0:
		fmt.Fprintf(out, "unhealthy: stalled or failed processes: %d of %d\n", bad, len(processes))
		err = exitError{code: exitUnhealthy}
	case full != nil:
		fmt.Fprintln(out, "unknown: the disk is full, so processes cannot keep their records:", report.Printable(full.Error()))
	case len(processes) == 0:
		fmt.Fprintln(out, "healthy: no watched process is running")
	case blind > 0:
		fmt.Fprintf(out, "unwatched: processes that collwatch cannot vouch for: %d of %d\n", blind, len(processes))
	default:
		fmt.Fprintf(out, "healthy: watched processes: %d\n", len(processes))
	}
	for _, p := range processes {
		line := fmt.Sprintf("  %s: %s", processTitle(p), p.Condition)
		if p.Detail != "" {
			line += ": " + report.Printable(p.Detail)
		}
		fmt.Fprintln(out, line)
	}
	return err
}
