package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/settings"
)

const (
	// confirmWithin is several of the ranks' polls.
	confirmWithin   = 5 * time.Second
	exitUnconfirmed = 1
)

func init() { commands = append(commands, newExtendCommand) }

func newExtendCommand() *cobra.Command {
	var choice jobChoice
	cmd := &cobra.Command{
		Use:   "extend DURATION",
		Short: "Put off a running job's deadlines, to attach a debugger",
		Long: `Put off every deadline of a running job until DURATION from now.

It replaces any earlier extension, and a DURATION of 0 ends one.`,
		Example: "  collwatch extend 30m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := settings.ParseDuration(args[0])
			if err != nil {
				return err
			}
			return choice.withOnly(cmd.Context(), func(job *cluster.Status) error { return extendJob(cmd, job, d) })
		},
	}
	choice.addFlags(cmd)
	return cmd
}

func extendJob(cmd *cobra.Command, job *cluster.Status, d time.Duration) error {
	asked, unconfirmed, err := job.Extend(cmd.Context(), d, confirmWithin)
	if err != nil {
		return fmt.Errorf("cannot extend %s: %w", jobTitle(job), err)
	}
	what := fmt.Sprintf("deadlines put off for %s", d)
	if d == 0 {
		what = "extension ended"
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s: %s; confirmed by %d of %d processes\n", jobTitle(job), what, asked-len(unconfirmed), asked+job.Unreported)
	if job.Unreported > 0 {
		fmt.Fprintf(out, "  not yet: %d that the store has not heard from; each follows as soon as it reports\n", job.Unreported)
		err = exitError{code: exitUnconfirmed}
	}
	for i, p := range unconfirmed {
		if i < maxStatusRows {
			fmt.Fprintf(out, "  not yet: %s, %s\n", processTitle(p), p.Condition)
		}
		// A stopped process reads the extension when it continues, and its clock stands still until then.
		if p.Condition != cluster.Stopped && p.Condition != cluster.Silent {
			err = exitError{code: exitUnconfirmed}
		}
	}
	return err
}
