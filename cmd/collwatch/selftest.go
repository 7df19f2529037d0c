package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/cli/selftest"
	"github.com/collwatch/collwatch/internal/settings"
)

func init() { commands = append(commands, newSelftestCommand) }

func newSelftestCommand() *cobra.Command {
	var nccl, timeout string
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Plant two hangs on this machine's GPU, and report what was caught",
		Long: `Run two NCCL ranks under collwatch run, plant a hang in an eager collective and one in a
graph replay, and report what was caught and how fast. One GPU is enough.

Exits with 0 if both were caught, 1 if not, and 2 if there is no GPU or NCCL to test with.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runSelftest(cmd, nccl, timeout) },
	}
	cmd.Flags().StringVar(&nccl, "nccl", "", "the `path` of libnccl.so.2 (default: the system's, then the active Python's)")
	cmd.Flags().StringVar(&timeout, "timeout", "3s", "the `duration` after which a hang is acted on")
	return cmd
}

func runSelftest(cmd *cobra.Command, nccl, timeoutText string) error {
	timeout, err := settings.ParseDuration(timeoutText)
	if err != nil {
		return fmt.Errorf("--timeout: %w", err)
	}
	if timeout == 0 {
		return errors.New("--timeout: no hang can be caught with the timeout off")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	passed, err := selftest.Run(ctx, selftest.Options{NCCL: nccl, Timeout: timeout}, cmd.OutOrStdout())
	if err == nil && !passed {
		return exitError{code: 1}
	}
	return err
}
