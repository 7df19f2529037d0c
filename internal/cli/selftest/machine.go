package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	ncclName   = "libnccl.so.2"
	oldestNCCL = 21800
	// A driver can take long to wake a GPU that has been idle.
	probePatience = time.Minute
)

var errProbeHung = fmt.Errorf("no answer after %v", probePatience)

// nccl is a library that has been loaded once.
type nccl struct {
	path    string
	version int
}

func (n nccl) String() string {
	const firstWithFiveDigits = 20900
	major, rest := n.version/10000, n.version%10000
	if n.version < firstWithFiveDigits {
		major, rest = n.version/1000, n.version%1000
	}
	return fmt.Sprintf("%d.%d.%d (%s)", major, rest/100, rest%100, n.path)
}

func (t *test) probe(ctx context.Context, args ...string) outcome {
	ctx, cancel := context.WithTimeoutCause(ctx, probePatience, errProbeHung)
	defer cancel()
	return child{command: t.installation.Command, args: append([]string{childName}, args...), env: os.Environ()}.run(ctx)
}

func (t *test) findDevices(ctx context.Context) ([]string, error) {
	probed := t.probe(ctx, "devices")
	if err := probed.failure(); err != nil {
		return nil, fmt.Errorf("no GPU to test on: the CUDA driver: %w", err)
	}
	if len(probed.reports["device"]) == 0 {
		return nil, errors.New("no GPU to test on: the CUDA driver lists no device")
	}
	return probed.reports["device"], nil
}

func (t *test) tryNCCL(ctx context.Context, path string) (nccl, error) {
	probed := t.probe(ctx, "nccl", path)
	if err := probed.failure(); err != nil {
		return nccl{}, fmt.Errorf("%q: %w", path, err)
	}
	found := nccl{path: probed.first("path")}
	found.version, _ = strconv.Atoi(probed.first("version"))
	if found.version < oldestNCCL {
		return nccl{}, fmt.Errorf("NCCL %v is older than 2.18", found)
	}
	return found, nil
}

// findNCCL takes the chosen library, or else the first that is new enough.
func (t *test) findNCCL(ctx context.Context) (nccl, error) {
	if t.NCCL != "" {
		found, err := t.tryNCCL(ctx, libraryAt(t.NCCL))
		if err != nil {
			return found, fmt.Errorf("--nccl: %w", err)
		}
		return found, nil
	}
	found, err := t.tryNCCL(ctx, ncclName)
	if err == nil {
		return found, nil
	}
	reasons := []string{err.Error()}
	for _, path := range t.packagedNCCLs(ctx) {
		if found, err = t.tryNCCL(ctx, path); err == nil {
			return found, nil
		}
		reasons = append(reasons, err.Error())
	}
	return found, fmt.Errorf("no NCCL to test with: %s; name one with --nccl", strings.Join(reasons, "; "))
}

// libraryAt accepts the library's folder too, and never gives dlopen a name to search for.
func libraryAt(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, ncclName)
	}
	if !strings.Contains(path, "/") {
		return "./" + path
	}
	return path
}

// packagedNCCLs looks in the active Python, if there is one, and beside collwatch's own wheel.
func (t *test) packagedNCCLs(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	listing, _ := exec.CommandContext(ctx, "python3", "-c", `import sys; print("\n".join(sys.path))`).Output()
	folders := append(strings.Split(string(listing), "\n"), filepath.Join(t.installation.Command, "../../.."))

	var paths []string
	for _, folder := range folders {
		path := filepath.Join(folder, "nvidia/nccl/lib", ncclName)
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
