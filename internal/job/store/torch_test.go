package store_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/tcpstore"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

func clientOf(t *testing.T, server *tcpstore.Server) *tcpstore.Client {
	client := tcpstore.NewClient(func() *tcpstore.Server { return server })
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func TestTCPStoreListsWhatManyClientsWriteAndDeleteAtOnce(t *testing.T) {
	url, messages := storetest.StartTCPStore(t).URL(), store.Table{Job: "job", Kind: store.Messages}
	var writers sync.WaitGroup
	var want []string
	for writer := range 32 {
		s, kept, dropped := open(t, url), fmt.Sprint("kept-", writer), fmt.Sprint("dropped-", writer)
		want = append(want, kept)
		writers.Go(func() {
			assert.NoError(t, s.Put(t.Context(), messages, dropped, nil))
			assert.NoError(t, s.Put(t.Context(), messages, kept, nil))
			assert.NoError(t, s.Delete(t.Context(), messages, dropped))
		})
	}
	writers.Wait()
	names, err := open(t, url).Names(t.Context(), messages)
	require.NoError(t, err)
	assert.ElementsMatch(t, want, names)
}

func TestTCPStoreListsALeaseWhoseWinnerDiedBeforeListingIt(t *testing.T) {
	server, messages := storetest.StartTCPStore(t), store.Table{Job: "job", Kind: store.Messages}
	s := open(t, server.URL())
	_, err := s.Create(t.Context(), messages, "lease-1", nil)
	require.NoError(t, err)
	_, err = clientOf(t, &tcpstore.Server{Address: server.Address}).Do(t.Context(), tcpstore.Request{Verb: tcpstore.Delete, Keys: []string{"collwatch/job/notices.0"}})
	require.NoError(t, err)
	names, err := s.Names(t.Context(), messages)
	require.NoError(t, err)
	require.Empty(t, names)

	won, err := s.Create(t.Context(), messages, "lease-1", nil)
	require.NoError(t, err)
	assert.False(t, won)
	names, err = s.Names(t.Context(), messages)
	require.NoError(t, err)
	assert.Equal(t, []string{"lease-1"}, names)
}

func TestTCPStoreGivesHostsThatAreHoursApartOneClock(t *testing.T) {
	server, now := &tcpstore.Server{Address: storetest.StartTCPStore(t).Address}, time.Now().Round(0)
	var hosts []store.Store
	for _, skew := range []time.Duration{0, 5 * time.Hour, -5 * time.Hour} {
		s := store.NewTorch(clientOf(t, server), "", func() time.Time { return now.Add(skew) })
		require.NoError(t, s.Put(t.Context(), table, "first", nil))
		hosts = append(hosts, s)
	}
	for _, s := range hosts {
		_, err := s.Names(t.Context(), table)
		require.NoError(t, err)
	}
	now = now.Add(time.Minute)
	for _, s := range hosts {
		require.NoError(t, s.Put(t.Context(), table, "second", nil))
		items, err := hosts[1].Read(t.Context(), table, "second")
		require.NoError(t, err)
		assert.WithinDuration(t, now.Add(5*time.Hour), items[0].Written, 0)
	}
}

func TestTCPStoreTakesWhatOthersHaveWrittenAsData(t *testing.T) {
	server := &tcpstore.Server{Address: storetest.StartTCPStore(t).Address}
	raw, s := clientOf(t, server), store.NewTorch(clientOf(t, server), "", time.Now)
	for _, junk := range [][]byte{nil, []byte("x"), bytes.Repeat([]byte{0x7f}, 9), bytes.Repeat([]byte{0xff}, 4096)} {
		for _, key := range []string{"clock", "host", "jobs", "job/notices.0", "job/notices/junk"} {
			_, err := raw.Do(t.Context(), tcpstore.Request{Verb: tcpstore.Set, Keys: []string{"collwatch/" + key}, Values: [][]byte{junk}}, tcpstore.Request{Verb: tcpstore.Get, Keys: []string{"any"}})
			require.NoError(t, err)
		}
		messages := store.Table{Job: "job", Kind: store.Messages}
		require.NoError(t, s.Put(t.Context(), messages, "sound", nil))
		names, err := s.Names(t.Context(), messages)
		require.NoError(t, err)
		items, err := s.Read(t.Context(), messages, append(names, "junk")...)
		require.NoError(t, err)
		require.Len(t, items, 1)
		assert.WithinDuration(t, time.Now(), items[0].Written, time.Hour)
		assert.Less(t, len(s.Host()), 256)
	}
}

func TestTCPStoreIsSentNoValueThatItWouldRefuse(t *testing.T) {
	s := open(t, storetest.StartTCPStore(t).URL())
	require.ErrorContains(t, s.Put(t.Context(), table, "a", make([]byte, tcpstore.MaxValue)), "more than a TCPStore takes")
	checkRoundTrip(t, s)
}

func TestTCPStoreWithTLSOrOfTheOldKindIsLeftAlone(t *testing.T) {
	server := &tcpstore.Server{Address: storetest.StartUnfitTCPStore(t).Address}
	require.ErrorContains(t, store.NewTorch(clientOf(t, server), "", time.Now).Put(t.Context(), table, "a", nil), "USE_LIBUV=0")
	assert.True(t, server.IsUnfit())
}

func TestTCPStoreThatHasEndedLeavesItsPortToOthers(t *testing.T) {
	server := storetest.StartTCPStore(t)
	s := open(t, server.URL())
	require.NoError(t, s.Put(t.Context(), table, "a", nil))
	server.Stop()
	require.Error(t, s.Put(t.Context(), table, "a", nil))
	require.ErrorContains(t, s.Put(t.Context(), table, "a", nil), "it has shut down")

	next, err := net.Listen("tcp", server.Address)
	require.NoError(t, err)
	defer next.Close()
	assert.ErrorContains(t, s.Put(t.Context(), table, "a", nil), "it has shut down")
}

func TestTCPStoreThatDoesNotAnswerIsWaitedForUntilClose(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	server := &tcpstore.Server{Address: listener.Addr().String()}
	s, failed := store.NewTorch(clientOf(t, server), "", time.Now), make(chan error)
	go func() { failed <- s.Put(t.Context(), table, "a", nil) }()
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, s.Close())
	require.Error(t, <-failed)
	assert.False(t, server.IsUnfit())

	impatient := &tcpstore.Server{Address: server.Address, Patience: time.Millisecond}
	assert.ErrorIs(t, store.NewTorch(clientOf(t, impatient), "", time.Now).Put(t.Context(), table, "a", nil), os.ErrDeadlineExceeded)
}

func TestTCPStoreKnowsItsHostByName(t *testing.T) {
	address := storetest.StartTCPStore(t).Address
	beside := store.NewTorch(clientOf(t, &tcpstore.Server{Address: address}), "node0", time.Now)
	other := store.NewTorch(clientOf(t, &tcpstore.Server{Address: address}), "node1", time.Now)
	assert.Equal(t, "127.0.0.1", other.Host())
	require.NoError(t, beside.Put(t.Context(), table, "a", nil))
	require.NoError(t, other.Put(t.Context(), table, "b", nil))
	assert.Equal(t, "node0", other.Host())
}

func TestTCPStoreURLsNeedAHostAndAPort(t *testing.T) {
	for _, rest := range []string{"", "node0", ":29500", "node0:port", "node0:0", "node0:70000", "node0:29500/job", "me:hunter2@node0:29500"} {
		_, err := store.Parse("tcpstore://"+rest, storetest.Env())
		require.EqualError(t, err, "COLLWATCH_STORE: the URL cannot be read; write tcpstore://HOST:PORT", rest)
	}
	assert.Equal(t, "tcpstore://[::1]:29500", open(t, "TCPStore://[::1]:29500/").String())
}
