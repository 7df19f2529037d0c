package cluster

import (
	"bytes"
	"context"
	"time"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/tcpstore"
)

// simTCPStore is the server's keys. The real store.Torch makes tables and a clock of them.
type simTCPStore map[string][]byte

func (s simTCPStore) Do(_ context.Context, requests ...tcpstore.Request) (values [][]byte, _ error) {
	for _, r := range requests {
		switch r.Verb {
		case tcpstore.Set:
			s[r.Keys[0]] = r.Values[0]
		case tcpstore.CompareSet:
			if bytes.Equal(s[r.Keys[0]], r.Values[0]) {
				s[r.Keys[0]] = r.Values[1]
			}
			values = append(values, s[r.Keys[0]])
		case tcpstore.Delete:
			delete(s, r.Keys[0])
		case tcpstore.Get:
			for _, key := range r.Keys {
				values = append(values, s[key])
			}
		}
	}
	return values, nil
}

func (simTCPStore) Server() *tcpstore.Server { return nil }

func (simTCPStore) Close() error { return nil }

// openTCPStore gives a new process its client, whose clock starts at its host's.
func (w *world) openTCPStore(host int) store.Tables {
	skew := w.hosts[host].skew
	return store.NewTorch(w.tcpStore, "", func() time.Time { return w.wall().Add(skew) })
}

// useTCPStore has the job meet in its own store, on host 0. Some hosts' clocks are wrong from the start.
func (w *world) useTCPStore() {
	w.tcpStore = simTCPStore{}
	for _, host := range w.hosts {
		if w.random.IntN(3) == 0 {
			host.skew = w.between(-5*time.Hour, 5*time.Hour) >> w.random.IntN(16)
		}
	}
}

// endTCPStore is for the loss of a rank on its host, with which the launcher that has the store goes too.
func (w *world) endTCPStore() {
	if w.tcpStore != nil && !w.suffers(ending, 0) {
		w.disturb(disturbance{kind: ending, from: w.now, to: forEver, hosts: allHosts})
	}
}
