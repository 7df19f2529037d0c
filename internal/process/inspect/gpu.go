package inspect

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// xidSeconds is how far back the kernel's log is read. An older error did not cause this stall.
const xidSeconds = 3600

var (
	xidLine = regexp.MustCompile(`\[ *(\d+)\.\d+\].*NVRM: Xid \(PCI:([0-9a-fA-F:]+)\): (\d+)(.*)`)
	// hardwareXids are those that NVIDIA's catalogue does not lay at a program's door.
	hardwareXids = map[int]string{
		48: "a double-bit ECC error", 64: "a failed row remapping", 74: "an NVLink error", 79: "it has fallen off the bus",
		95: "an uncontained ECC error", 119: "its system processor does not answer", 120: "an error of its system processor",
		140: "an unrecovered ECC error", 154: "the driver asks for a reset",
	}
	slowdowns = []struct {
		reasons uint64
		text    string
	}{
		{nvml.ClocksThrottleReasonHwThermalSlowdown | nvml.ClocksThrottleReasonSwThermalSlowdown, "throttled by heat"},
		{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, "throttled by the power brake"},
	}
)

// GPUs fills in what NVML and the kernel's log know of each, by its bus id.
func GPUs(gpus []snapshot.GPU) {
	log := make([]byte, 1<<20)
	length, _ := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log) // most containers may not
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	hasNVML := nvml.Init() == nvml.SUCCESS
	for i := range gpus {
		if addXids(&gpus[i], string(log[:max(length, 0)]), int(now.Sec)-xidSeconds); hasNVML {
			askNVML(&gpus[i])
		}
	}
}

func note(gpu *snapshot.GPU, broken bool, format string, args ...any) {
	if trouble := fmt.Sprintf(format, args...); !slices.Contains(gpu.Troubles, trouble) {
		gpu.Troubles, gpu.Broken = append(gpu.Troubles, trouble), gpu.Broken || broken
	}
}

func addXids(gpu *snapshot.GPU, log string, since int) {
	for _, match := range xidLine.FindAllStringSubmatch(log, -1) {
		second, _ := strconv.Atoi(match[1])
		xid, _ := strconv.Atoi(match[3])
		switch meaning, broken := hardwareXids[xid]; {
		case second < since || !strings.Contains(strings.ToLower(gpu.BusID), strings.ToLower(match[2])+"."):
		case xid == 154 && strings.Contains(match[4], "to 0x0 "): // it asks for one no longer
		case broken:
			note(gpu, true, "Xid %d: %s", xid, meaning)
		default:
			note(gpu, false, "Xid %d", xid)
		}
	}
}

func askNVML(gpu *snapshot.GPU) {
	device, result := nvml.DeviceGetHandleByPciBusId(gpu.BusID)
	if result == nvml.SUCCESS {
		gpu.UUID, result = device.GetUUID()
	}
	if result == nvml.ERROR_GPU_IS_LOST {
		note(gpu, true, "it has fallen off the bus")
	}
	if result != nvml.SUCCESS {
		return
	}
	if count, result := device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); result == nvml.SUCCESS && count > 0 {
		note(gpu, true, "uncorrected ECC errors: %d", count)
	}
	if _, _, _, failed, result := device.GetRemappedRows(); result == nvml.SUCCESS && failed {
		note(gpu, true, "a row of its memory could not be remapped")
	}
	addNVLinks(gpu, countNVLinks(device), nvLinksOfItsLike(device))
	clock, _ := device.GetClockInfo(nvml.CLOCK_SM)
	maxClock, _ := device.GetMaxClockInfo(nvml.CLOCK_SM)
	gpu.ClockMHz, gpu.MaxClockMHz = int(clock), int(maxClock)
	reasons, _ := device.GetCurrentClocksThrottleReasons()
	for _, slowdown := range slowdowns {
		if reasons&slowdown.reasons != 0 {
			note(gpu, false, "%s", slowdown.text)
		}
	}
}
