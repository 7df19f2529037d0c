package inspect

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestOnlyThisGPUsRecentHardwareXidsCondemnIt(t *testing.T) {
	for log, want := range map[string]snapshot.GPU{
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', GPU has fallen off the bus.": {Troubles: []string{"Xid 79: it has fallen off the bus"}, Broken: true},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, MMU Fault":                {Troubles: []string{"Xid 31"}},
		"<4>[  900.120000] NVRM: Xid (PCI:0000:3c:00): 79, another GPU":                                  {},
		"<4>[   12.000000] NVRM: Xid (PCI:0000:3b:00): 48, long ago":                                     {},
	} {
		gpu := snapshot.GPU{BusID: "0000:3B:00.0"}
		addXids(&gpu, log+"\n"+log, 100)
		want.BusID = gpu.BusID
		assert.Equal(t, want, gpu, log)
	}
}
