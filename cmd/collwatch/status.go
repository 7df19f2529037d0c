package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxStatusRows keeps the text of a large job to one screen.
const maxStatusRows = 32

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var choice jobChoice
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running job's ranks, and who holds it up",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			show := func(job *cluster.Status) error {
				if asJSON {
					return json.NewEncoder(cmd.OutOrStdout()).Encode(job)
				}
				return printStatus(cmd.OutOrStdout(), job)
			}
			err := choice.withOnly(cmd.Context(), show)
			if errors.Is(err, errStoreFull) {
				unseen := &cluster.Status{Job: choice.job, Attempt: choice.attempt, Verdict: report.Verdict(diagnose.Diagnose(nil)), Processes: []cluster.ProcessStatus{}, Stragglers: []snapshot.Straggler{}}
				unseen.Verdict.Summary = err.Error()
				return show(unseen)
			}
			return err
		},
	}
	choice.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, with every process")
	return cmd
}

func printStatus(out io.Writer, job *cluster.Status) error {
	if len(job.Processes) == 0 {
		_, err := fmt.Fprintln(out, report.Text(job.Verdict))
		return err
	}
	counts := countConditions(job.Processes)
	var parts []string
	for _, condition := range cluster.Conditions {
		if counts[condition] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[condition], condition))
		}
	}
	fmt.Fprintf(out, "%s: %s\n%s\n", jobTitle(job), strings.Join(parts, ", "), report.Text(job.Verdict)+report.SlowText(job.Stragglers))
	if job.Untimed > 0 {
		fmt.Fprintf(out, "  untimed:  %d of %d processes cannot be found slow: timing is off, or they have no global rank, no recent work, or work that is not watched\n",
			job.Untimed, len(job.Processes))
	}
	fmt.Fprintln(out)

	rows := job.Processes
	if len(rows) > maxStatusRows {
		// The few that differ from the crowd are the ones worth a row.
		rows = slices.Clone(rows)
		crowd := func(p cluster.ProcessStatus) int {
			if slices.ContainsFunc(job.Stragglers, func(s snapshot.Straggler) bool { return s.Process == p.ID && s.Stage == nil }) {
				return 0
			}
			return counts[p.Condition]
		}
		slices.SortStableFunc(rows, func(a, b cluster.ProcessStatus) int { return crowd(a) - crowd(b) })
		rows = rows[:maxStatusRows]
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	hasReplicas := slices.ContainsFunc(rows, func(p cluster.ProcessStatus) bool { return p.Engine != nil && p.Engine.Replica > 0 })
	if hasReplicas {
		fmt.Fprint(table, "REPLICA\t")
	}
	fmt.Fprintln(table, "RANK\tHOST\tPID\tSTATE\tCOLLECTIVES\tTRANSFERS\tPACE\tPROGRESS\tHEARD\tDETAIL")
	for _, p := range rows {
		detail := p.Detail
		if p.ExtendedMs > 0 {
			detail = strings.TrimPrefix(fmt.Sprintf("%s; deadlines put off for %s", detail, wholeSeconds(p.ExtendedMs)), "; ")
		}
		if hasReplicas {
			fmt.Fprintf(table, "%d\t", cmp.Or(p.Engine, &cluster.EnginePart{}).Replica)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%d\t%d\t%.1f/s\t%s ago\t%s ago\t%s\n",
			rankCell(p), report.Printable(p.Host), p.PID, p.Condition, p.Collectives, p.Transfers, p.Pace,
			wholeSeconds(p.SinceProgressMs), wholeSeconds(p.HeardMs), report.Printable(detail))
	}
	if more := len(job.Processes) - len(rows); more > 0 {
		fmt.Fprintf(table, "and %d more; --json lists them all\n", more)
	}
	return table.Flush()
}

func countConditions(processes []cluster.ProcessStatus) map[cluster.Condition]int {
	counts := map[cluster.Condition]int{}
	for _, p := range processes {
		counts[p.Condition]++
	}
	return counts
}

func rankText(p cluster.ProcessStatus, unknown string) string {
	if p.Rank == nil {
		return unknown
	}
	return strconv.Itoa(*p.Rank)
}

func rankCell(p cluster.ProcessStatus) string {
	if p.Engine != nil && p.Engine.Core {
		return "core"
	}
	return rankText(p, "?")
}

func processTitle(p cluster.ProcessStatus) string {
	where := fmt.Sprintf("pid %d on %s", p.PID, report.Printable(p.Host))
	switch {
	case p.Engine != nil && p.Engine.Core:
		return fmt.Sprintf("the engine core (%s)", where)
	case p.Rank == nil:
		return where
	}
	return fmt.Sprintf("rank %d (%s)", *p.Rank, where)
}

func wholeSeconds(ms int64) time.Duration {
	return (time.Duration(ms) * time.Millisecond).Round(time.Second)
}
