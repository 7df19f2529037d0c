package cluster

import (
	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/settings"
)

// maxDefaultRanks is the largest job that may load a shared file system unasked.
const maxDefaultRanks = 1024

type candidate struct {
	protocol.Store
	open store.Opener
}

// chooseStores lists a process's stores, best first. With the store off there are none.
func chooseStores(cfg Config, place launcher.Place) ([]candidate, error) {
	chosen, err := store.Parse(cfg.Store, cfg.Getenv)
	if chosen == nil {
		return nil, err
	}
	own, home, working := store.Defaults(cfg.Getenv)
	quiet := protocol.Store{Quiet: true}
	switch {
	case settings.Unquote(cfg.Store) != "":
		return []candidate{{open: chosen}, {quiet, own}}, nil
	case place.WorldSize > maxDefaultRanks:
	case place.SeveralHosts:
		return []candidate{{protocol.Store{Unproven: true}, home}, {open: working}, {quiet, own}}, nil
	case len(place.Aliases) > 0: // so that a login node can see the job
		return []candidate{{quiet, home}, {open: own}}, nil
	}
	return []candidate{{open: own}}, nil
}
