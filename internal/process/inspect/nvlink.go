package inspect

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// nvLinks counts a GPU's.
type nvLinks struct{ up, down int }

func countNVLinks(device nvml.Device) (links nvLinks) {
	for link := range nvml.NVLINK_MAX_LINKS {
		switch state, result := device.GetNvLinkState(link); {
		case result != nvml.SUCCESS:
		case state == nvml.FEATURE_ENABLED:
			links.up++
		default:
			links.down++
		}
	}
	return links
}

// nvLinksOfItsLike are those of the host's other GPUs of the same model.
func nvLinksOfItsLike(device nvml.Device) (others []nvLinks) {
	model, _ := device.GetName()
	count, _ := nvml.DeviceGetCount()
	for index := range count {
		if other, result := nvml.DeviceGetHandleByIndex(index); result == nvml.SUCCESS && other != device {
			if name, _ := other.GetName(); name == model {
				others = append(others, countNVLinks(other))
			}
		}
	}
	return others
}

// addNVLinks goes by the GPU's like, since links that nothing is plugged into are down too. Bridges join
// cards in pairs or fours, so a card with none up is at fault only in a host of more than five.
func addNVLinks(gpu *snapshot.GPU, own nvLinks, others []nvLinks) {
	least := 2
	if own.up == 0 {
		least = 5
	}
	if own.down > 0 && len(others) >= least && !slices.ContainsFunc(others, func(other nvLinks) bool { return other.up <= own.up }) {
		note(gpu, true, "%d of its %d NVLinks are up, fewer than on each of the host's other GPUs", own.up, own.up+own.down)
	}
}
