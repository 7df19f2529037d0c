package run

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/settings"
)

// armGPUDump has the driver listen for a request, which it decides when it starts. It returns a function that tidies up.
// It is no default: a driver that listens also dumps at a device fault, and the wait that the fault ends may then succeed.
func armGPUDump(env *Environment) (tidy func()) {
	if wanted, _ := settings.ParseSwitch(env.Get("COLLWATCH_GPU_DUMP")); !wanted {
		return func() {}
	}
	// The run's own folder is missing on other hosts.
	prefix := filepath.Join(os.TempDir(), "collwatch-gpu-"+env.Get("COLLWATCH_RUN_ID"))
	// A driver that cannot make its pipe refuses to start.
	if err := unix.Mkfifo(prefix, 0o600); err != nil {
		noteTo(os.Stderr)("--gpu-dump is off, since no pipe can be made in %s: %v", os.TempDir(), err)
		return func() {}
	}
	_ = os.Remove(prefix)
	env.Set("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1")
	env.Set("CUDA_COREDUMP_PIPE", prefix+"-%p.pipe")
	env.Set("CUDA_COREDUMP_FILE", prefix+"-%p.dump")
	env.Set("CUDA_COREDUMP_GENERATION_FLAGS",
		"skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_abort")
	return func() {
		leftovers, _ := filepath.Glob(prefix + "-*")
		for _, path := range leftovers {
			_ = os.Remove(path)
		}
	}
}
