// Command collwatch runs programs under the watchdog and explains their hangs.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/settings"
)

var version = "1.1.0"

// commands holds the subcommands; each command's file adds its own.
var commands []func() *cobra.Command

// exitError ends the program with a chosen code. A nil err prints nothing.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// exitFailure is the code for bad usage and for any error without a code of its own.
const exitFailure = 2

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "collwatch",
		Short:         "A watchdog for NCCL collectives that is safe around CUDA graphs",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			for _, name := range settings.Strays(os.Environ()) {
				fmt.Fprintln(cmd.ErrOrStderr(), "collwatch: note:", settings.DescribeStray(name))
			}
		},
	}
	root.SetVersionTemplate("collwatch {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "collwatch", version) },
	})
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root
}

func asExitError(err error) exitError {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit
	}
	return exitError{code: exitFailure, err: err}
}

// hidePasswords keeps a URL's from ps, which reads the memory that os.Args points to.
func hidePasswords() {
	for i, word := range os.Args {
		if shown := settings.WithoutPasswords(word); shown != word {
			os.Args[i] = strings.Clone(word)
			copy(unsafe.Slice(unsafe.StringData(word), len(word)), shown+strings.Repeat(" ", len(word)))
		}
	}
}

func main() {
	hidePasswords()
	err := newRootCommand().Execute()
	if err == nil {
		return
	}
	exit := asExitError(err)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "collwatch:", report.PrintableLines(settings.WithoutPasswords(exit.err.Error())))
	}
	os.Exit(exit.code)
}
