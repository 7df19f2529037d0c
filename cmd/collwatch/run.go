package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/cli/run"
	"github.com/collwatch/collwatch/internal/settings"
)

func init() { commands = append(commands, newRunCommand) }

var runFlags = slices.DeleteFunc(slices.Clone(settings.All), func(s settings.Setting) bool { return s.Help == "" })

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run an unmodified program under the watchdog",
		Long: `Run a program, or a launcher such as torchrun, mpirun or srun, with its NCCL calls and
graph replays watched. Arguments, standard streams, signals and the exit code pass through.

Each flag sets the COLLWATCH_ variable of the same name. A duration is 90, 90s, 1.5m or 00:01:30.`,
		Example: `  collwatch run -- torchrun --nproc-per-node 8 train.py
  collwatch run --timeout 2m --exact -- mpirun -np 16 ./solver`,
		DisableFlagsInUseLine: true,
		DisableFlagParsing:    true, // see joinSwitchValues
		RunE:                  runWatched,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the first word that is no flag begins the command
	flags.SortFlags = false
	for _, setting := range runFlags {
		switch {
		case setting.Kind == settings.Switch:
			flags.Var(new(switchText), setting.Flag(), setting.Help)
			flags.Lookup(setting.Flag()).NoOptDefVal = "true"
		case setting.Default != "":
			flags.String(setting.Flag(), "", setting.Help+" (default "+setting.Default+")")
		default:
			flags.String(setting.Flag(), "", setting.Help)
		}
	}
	return cmd
}

// switchText looks like a bool flag, but keeps its text for the settings' own parser.
type switchText string

func (s *switchText) Set(text string) error { *s = switchText(text); return nil }
func (s *switchText) String() string        { return string(*s) }
func (s *switchText) Type() string          { return "bool" }

// joinSwitchValues reads "--exact true" as "--exact=true", and not as the command true.
func joinSwitchValues(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args)-2 && args[i] != "--" && strings.HasPrefix(args[i], "-"); i++ {
		at := slices.IndexFunc(runFlags, func(s settings.Setting) bool { return args[i] == "--"+s.Flag() })
		if at >= 0 && runFlags[at].Kind != settings.Switch {
			i++
		} else if _, err := settings.ParseSwitch(args[i+1]); at >= 0 && err == nil {
			args = slices.Replace(args, i, i+2, args[i]+"="+args[i+1])
		}
	}
	return args
}

func runWatched(cmd *cobra.Command, args []string) error {
	if err := cmd.Flags().Parse(joinSwitchValues(args)); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	if help, _ := cmd.Flags().GetBool("help"); help {
		return cmd.Help()
	}
	argv := cmd.Flags().Args()
	if len(argv) == 0 {
		return errors.New("no command to run; write it after --, as in: collwatch run -- python train.py")
	}
	env := run.Environment(os.Environ())
	for _, setting := range runFlags {
		if flag := cmd.Flags().Lookup(setting.Flag()); flag.Changed {
			if err := run.SetFlag(&env, setting, flag.Value.String()); err != nil {
				return err
			}
		}
	}
	ending, err := run.Command(argv, env, cmd.ErrOrStderr())
	if failure, ok := errors.AsType[*run.StartError](err); ok {
		return exitError{code: failure.ExitCode(), err: failure}
	}
	if err != nil {
		return err
	}
	return exitError{code: ending.Repeat()}
}
