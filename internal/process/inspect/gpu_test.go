package inspect

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestOnlyThisGPUsRecentHardwareXidsCondemnIt(t *testing.T) {
	for log, want := range map[string]snapshot.GPU{
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', GPU has fallen off the bus.":  {Troubles: []string{"Xid 79: it has fallen off the bus"}, Broken: true},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, MMU Fault":                 {Troubles: []string{"Xid 31"}},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3c:00): 79, another GPU":                                   {},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 119, Timeout after 6s of waiting for RPC response": {Troubles: []string{"Xid 119: its system processor does not answer"}, Broken: true},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 154, changed from 0x0 (None) to 0x1 (GPU Reset)":   {Troubles: []string{"Xid 154: the driver asks for a reset"}, Broken: true},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 154, changed from 0x1 (GPU Reset) to 0x0 (None)":   {},
		"<4>[   12.000000] NVRM: Xid (PCI:0000:3b:00): 48, long ago":                                      {},
	} {
		gpu := snapshot.GPU{BusID: "0000:3B:00.0"}
		addXids(&gpu, log+"\n"+log, 100)
		want.BusID = gpu.BusID
		assert.Equal(t, want, gpu, log)
	}
}

func TestNVLinksAreJudgedByThoseOfTheOtherGPUs(t *testing.T) {
	whole, none := nvLinks{up: 18}, nvLinks{down: 18}
	for name, c := range map[string]struct {
		own    nvLinks
		others []nvLinks
		broken bool
	}{
		"one is down":                    {nvLinks{17, 1}, []nvLinks{whole, whole, whole}, true},
		"all are down, on a whole board": {none, []nvLinks{whole, whole, whole, whole, whole, whole, whole}, true},
		"cards with no bridges":          {none, []nvLinks{none, none, none}, false},
		"the odd card has no bridge":     {none, []nvLinks{whole, whole}, false},
		"one bridge of three on each":    {nvLinks{6, 12}, []nvLinks{{6, 12}, {6, 12}, {6, 12}}, false},
		"the container sees no other":    {nvLinks{17, 1}, nil, false},
	} {
		var gpu snapshot.GPU
		addNVLinks(&gpu, c.own, c.others)
		assert.Equal(t, c.broken, gpu.Broken, name)
	}
}
