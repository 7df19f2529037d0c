package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/settings"
)

// exitNoJob is the code for a store that works and holds no such job.
const exitNoJob = 1

var errStoreFull = errors.New("the store is full")

// jobChoice is how the commands for running jobs find them.
type jobChoice struct{ store, job, attempt string }

// addFlags keeps the variables' values out of the defaults, where --help would print a password.
func (c *jobChoice) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.store, "store", "", "the job's directory, or its redis:// or tcpstore:// URL (default $COLLWATCH_STORE, or the stores that need no setting)")
	cmd.Flags().StringVar(&c.job, "job", "", "the job's name or Slurm id, if several are running (default $COLLWATCH_JOB)")
	cmd.Flags().StringVar(&c.attempt, "attempt", "", "the job's attempt, if several are running (default $COLLWATCH_ATTEMPT)")
}

// stores are those in which to look for a job.
type stores []store.Store

func (all stores) String() string {
	names := make([]string, len(all))
	for i, s := range all {
		names[i] = s.String()
	}
	return strings.Join(names, " or ")
}

func (all stores) close() {
	for _, s := range all {
		_ = s.Close()
	}
}

func (c *jobChoice) open() (stores, error) {
	c.job, c.attempt = cmp.Or(c.job, os.Getenv("COLLWATCH_JOB")), cmp.Or(c.attempt, os.Getenv("COLLWATCH_ATTEMPT"))
	setting := cmp.Or(c.store, os.Getenv("COLLWATCH_STORE"))
	open, err := store.Parse(setting, os.Getenv)
	switch {
	case err != nil:
		return nil, err
	case open == nil:
		return nil, errors.New("the store is off, so there is no job to find; name one with --store")
	case settings.Unquote(setting) != "":
		return stores{open()}, nil
	}
	own, home, working := store.Defaults(os.Getenv)
	all := slices.CompactFunc(stores{own(), home(), working()}, func(a, b store.Store) bool { return a.String() == b.String() })
	// A shell in the job's pod has none of torchrun's variables, but the ranks' records say where they meet.
	if root, err := flightrecorder.Root(os.Getenv); err == nil {
		for _, url := range cluster.JobStores(root) {
			if open, _ := store.Parse(url, os.Getenv); open != nil && strings.HasPrefix(url, store.TorchScheme) {
				all = append(all, open())
			}
		}
	}
	return all, nil
}

// running gives a job that is in several stores once, from where most of it is.
func (all stores) running(ctx context.Context, name string) (jobs []*cluster.Status, err error) {
	for _, s := range all {
		found, err := cluster.Running(ctx, s, name)
		if err != nil {
			return nil, fmt.Errorf("cannot read the store at %s: %w", s, err)
		}
		jobs = append(jobs, found...)
	}
	slices.SortStableFunc(jobs, func(a, b *cluster.Status) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Attempt, b.Attempt), len(b.Processes)-len(a.Processes))
	})
	return slices.CompactFunc(jobs, func(a, b *cluster.Status) bool { return a.Job == b.Job && a.Attempt == b.Attempt }), nil
}

// find returns the running jobs that fit the choice; and if none has its name, all that are running.
func (c *jobChoice) find(ctx context.Context, all stores) (chosen, running []*cluster.Status, err error) {
	if running, err = all.running(ctx, c.job); len(running) == 0 && c.job != "" && err == nil {
		running, err = all.running(ctx, "")
	}
	for _, job := range running {
		named := c.job == "" || c.job == job.Job || slices.Contains(job.Aliases, c.job)
		if named && cmp.Or(c.attempt, job.Attempt) == job.Attempt {
			chosen = append(chosen, job)
		}
	}
	return chosen, running, err
}

// withOnly calls use with the one running job that fits the choice.
func (c *jobChoice) withOnly(ctx context.Context, use func(*cluster.Status) error) error {
	all, err := c.open()
	if err != nil {
		return err
	}
	defer all.close()
	chosen, running, err := c.find(ctx, all)
	switch {
	case err != nil:
		return err
	case len(chosen) == 1:
		return use(chosen[0])
	case len(chosen) > 1:
		return fmt.Errorf("%d jobs are running in %s; choose one with --job and --attempt:%s", len(chosen), all, listJobs(chosen))
	}
	if full := all[0].Full(ctx); full != nil {
		return fmt.Errorf("%w, so a job may be running unseen: %w", errStoreFull, full)
	}
	what, others := "no job", ""
	if c.job != "" {
		what = fmt.Sprintf("no job named %q", c.job)
	}
	if len(running) > 0 {
		others = ". These are running:" + listJobs(running)
	}
	return exitError{exitNoJob, fmt.Errorf("%s is running in %s; for one that has ended, use 'collwatch diagnose'%s", what, all, others)}
}

func listJobs(jobs []*cluster.Status) string {
	var list strings.Builder
	for _, job := range jobs {
		if list.WriteString("\n  " + jobTitle(job)); len(job.Aliases) > 0 {
			list.WriteString(", Slurm id " + report.Printable(job.Aliases[0]))
		}
	}
	return list.String()
}

func jobTitle(job *cluster.Status) string {
	if job.Attempt == "" {
		return fmt.Sprintf("job %q", job.Job)
	}
	return fmt.Sprintf("job %q, attempt %q", job.Job, job.Attempt)
}
