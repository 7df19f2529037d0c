package cluster

import (
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/tcpstore"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// offered is the store of the process's PyTorch world. It outlasts a Member, as the world does.
var offered atomic.Pointer[string]

// OfferTCPStore takes the HOST:PORT of a TCPStore through which this process has just met its job.
func OfferTCPStore(address string) { offered.Store(&address) }

// jobServer finds the job's own TCPStore. It knows only of one that torchrun keeps, or that the process has used.
type jobServer struct {
	place launcher.Place

	mu     sync.Mutex
	offer  *string
	server *tcpstore.Server
}

func newJobServer(place launcher.Place) *jobServer {
	j := &jobServer{place: place}
	if place.AgentStore != "" && j.mayUse(place.AgentStore) {
		// PyTorch gives its own clients a millisecond each to connect. These take as long, after them.
		stagger := time.Duration(max(place.WorldSize, 1)) * time.Millisecond
		j.server = &tcpstore.Server{Address: place.AgentStore, NotBefore: time.Now().Add(stagger + rand.N(stagger))}
	}
	return j
}

// locate gives nil if there is none to use.
func (j *jobServer) locate() *tcpstore.Server {
	j.mu.Lock()
	defer j.mu.Unlock()
	if offer := offered.Load(); offer != j.offer && j.place.AgentStore == "" {
		if j.offer = offer; j.mayUse(*offer) {
			j.server = &tcpstore.Server{Address: *offer}
		}
	}
	return j.server
}

func (j *jobServer) exists() bool {
	server := j.locate()
	return server != nil && !server.IsUnfit()
}

// mayUse leaves alone the server of a job on one host, one that needs TLS, and one that could run out of descriptors.
// Its limit is taken to be this process's, and PyTorch may have several connections for each rank.
func (j *jobServer) mayUse(address string) bool {
	const perRank, spare = 4, 256
	var files syscall.Rlimit
	host, _, err := net.SplitHostPort(address)
	oneHost := j.place.Hosts == 1 || launcher.IsLoopback(host) && !j.place.SeveralHosts
	return err == nil && !oneHost && !j.place.TorchTLS &&
		syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur >= uint64(perRank*j.place.WorldSize+spare)
}

// jobStoreUse follows whether a process is in a TCPStore, or has lost it.
type jobStoreUse struct {
	stores atomic.Pointer[store.Fallback]
	last   atomic.Pointer[store.Torch]
}

// describe gives nil if neither.
func (u *jobStoreUse) describe() *snapshot.JobStore {
	stores := u.stores.Load()
	if stores == nil {
		return nil
	}
	torch, inIt := stores.Current().Store.(*store.Torch)
	if inIt {
		u.last.Store(torch)
	} else if torch = u.last.Load(); torch == nil || !slices.ContainsFunc(stores.Abandoned(), func(p store.Place) bool { return p.Store == torch }) {
		return nil
	}
	return &snapshot.JobStore{URL: torch.String(), Host: torch.Host(), Lost: !inIt}
}

// keep lets the other hosts poll for the order to end. The store goes with the
// first process to leave its host, since that is its server or brings down the launcher that is.
func (u *jobStoreUse) keep(pace protocol.Pace) {
	if use := u.describe(); use != nil && !use.Lost {
		time.Sleep(keepFor(pace))
	}
}

func keepFor(pace protocol.Pace) time.Duration { return 2*pace.Poll() + 250*time.Millisecond }
