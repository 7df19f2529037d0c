package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/cluster"
	"github.com/collwatch/collwatch/internal/store"
)

// exitNoJob is the code for a store that works and holds no such job.
const exitNoJob = 1

var errStoreFull = errors.New("the store is full")

// jobChoice is how the commands for running jobs find them.
type jobChoice struct{ store, job, attempt string }

// addFlags keeps the variables' values out of the defaults, where --help would print a password.
func (c *jobChoice) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.store, "store", "", "the job's directory or redis:// URL (default $COLLWATCH_STORE, or this host's own store)")
	cmd.Flags().StringVar(&c.job, "job", "", "the job's name, if several are running (default $COLLWATCH_JOB)")
	cmd.Flags().StringVar(&c.attempt, "attempt", "", "the job's attempt, if several are running (default $COLLWATCH_ATTEMPT)")
}

func (c *jobChoice) open() (store.Store, error) {
	c.job, c.attempt = cmp.Or(c.job, os.Getenv("COLLWATCH_JOB")), cmp.Or(c.attempt, os.Getenv("COLLWATCH_ATTEMPT"))
	open, err := store.Parse(cmp.Or(c.store, os.Getenv("COLLWATCH_STORE")), os.Getenv)
	if err != nil {
		return nil, err
	}
	if open == nil {
		return nil, errors.New("the store is off, so there is no job to find; name one with --store")
	}
	return open(), nil
}

func (c *jobChoice) running(ctx context.Context, s store.Store) ([]*cluster.Status, error) {
	jobs, err := cluster.Running(ctx, s, c.job, c.attempt)
	if err != nil {
		return nil, fmt.Errorf("cannot read the store at %s: %w", s, err)
	}
	return jobs, nil
}

// withOnly calls use with the one running job that fits the choice.
func (c *jobChoice) withOnly(ctx context.Context, use func(*cluster.Status) error) error {
	s, err := c.open()
	if err != nil {
		return err
	}
	defer s.Close()
	jobs, err := c.running(ctx, s)
	switch {
	case err != nil:
		return err
	case len(jobs) == 1:
		return use(jobs[0])
	case len(jobs) > 1:
		names := make([]string, len(jobs))
		for i, job := range jobs {
			names[i] = "\n  " + jobTitle(job)
		}
		return fmt.Errorf("%d jobs are running in %s; choose one with --job and --attempt:%s", len(jobs), s, strings.Join(names, ""))
	}
	if full := s.Full(ctx); full != nil {
		return fmt.Errorf("%w, so a job may be running unseen: %w", errStoreFull, full)
	}
	what := "no job"
	if c.job != "" {
		what = fmt.Sprintf("no job named %q", c.job)
	}
	return exitError{exitNoJob, fmt.Errorf("%s is running in %s; for one that has ended, use 'collwatch diagnose'", what, s)}
}

func jobTitle(job *cluster.Status) string {
	if job.Attempt == "" {
		return fmt.Sprintf("job %q", job.Job)
	}
	return fmt.Sprintf("job %q, attempt %q", job.Job, job.Attempt)
}
