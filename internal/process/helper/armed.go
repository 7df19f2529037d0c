package helper

import (
	"path/filepath"
	"strings"
)

// DumpPrefix begins the names of the pipes and files that `collwatch run` gives the driver.
const DumpPrefix = "collwatch-gpu-"

// IsArmed reports whether the driver listens on collwatch's behalf. A pipe and a file of the user's own are left alone.
func IsArmed(getenv func(string) string) bool {
	isOurs := func(variable string) bool { return strings.HasPrefix(filepath.Base(getenv(variable)), DumpPrefix) }
	return isOurs("CUDA_COREDUMP_PIPE") && isOurs("CUDA_COREDUMP_FILE")
}
