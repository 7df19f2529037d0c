package tcpstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"
)

// networkTimeout is for the server's host to acknowledge what is sent.
const networkTimeout = 10 * time.Second

var dialer = net.Dialer{Timeout: networkTimeout, Control: func(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(networkTimeout.Milliseconds()))
	})
}}

var (
	errNoServer = errors.New("the job has no TCPStore")
	errTooEarly = errors.New("the job's own clients go first")
	errGone     = errors.New("it has shut down")
	errUnfit    = errors.New("it hung up: it needs TLS, or is PyTorch's old server (USE_LIBUV=0), which one stalled client can block")
)

// Server is one life of a server. Once that is over its port may be another job's, so nothing is sent there again.
type Server struct {
	// Address is HOST:PORT.
	Address string
	// NotBefore puts off the first connection.
	NotBefore time.Time
	// Patience, if set, bounds the wait for an answer. Ranks set none: the server stands still while it asks DNS
	// about each new client, so thousands that gave up and came again would never let it catch up.
	Patience time.Duration

	answered, local atomic.Bool
	refusal         atomic.Error
}

// IsUnfit reports whether the server has turned out to be of a kind that is not used.
func (s *Server) IsUnfit() bool { return errors.Is(s.refusal.Load(), errUnfit) }

// IsLocal reports whether the server has been reached at an address of this host's.
func (s *Server) IsLocal() bool { return s.local.Load() }

// Client may be used from several goroutines, which take turns.
type Client struct {
	locate func() *Server
	// turn is a lock that can be waited for with a context. It guards the rest.
	turn   chan struct{}
	server *Server
	conn   net.Conn
	in     *bufio.Reader

	closed context.Context
	close  context.CancelFunc
}

// NewClient connects when it is first used. locate gives the present server, or nil.
func NewClient(locate func() *Server) *Client {
	c := &Client{locate: locate, turn: make(chan struct{}, 1)}
	c.closed, c.close = context.WithCancel(context.Background())
	return c
}

// Server is the present one, or nil.
func (c *Client) Server() *Server { return c.locate() }

// Do sends the requests together, and returns the values that they give, in order. Set is
// not acknowledged, so another verb must follow it.
func (c *Client) Do(ctx context.Context, requests ...Request) ([][]byte, error) {
	server := c.locate()
	switch {
	case server == nil:
		return nil, errNoServer
	case time.Now().Before(server.NotBefore):
		return nil, errTooEarly
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := errors.Join(ctx.Err(), c.closed.Err(), server.refusal.Load()); err != nil {
		return nil, err
	}
	if c.conn == nil || c.server != server {
		c.hangUp()
		if err := c.connect(server); err != nil {
			return nil, err
		}
	}
	return c.exchange(requests...)
}

func (c *Client) connect(server *Server) error {
	conn, err := dialer.DialContext(c.closed, "tcp", server.Address)
	if errors.Is(err, syscall.ECONNREFUSED) && server.answered.Load() {
		err = errGone
		server.refusal.Store(err)
	}
	if err != nil {
		return err
	}
	c.server, c.conn, c.in = server, conn, bufio.NewReader(conn)
	// The old server hangs up when it is asked for a key that is missing.
	_, err = c.exchange(Request{Verb: validate}, Request{Verb: Get, Keys: []string{"collwatch/"}})
	switch {
	case err == nil:
		here, there := conn.LocalAddr().(*net.TCPAddr).IP, conn.RemoteAddr().(*net.TCPAddr).IP
		server.local.Store(there.IsLoopback() || there.Equal(here))
		server.answered.Store(true)
	case !server.answered.Load() && !os.IsTimeout(err):
		err = errUnfit
		server.refusal.Store(err)
	}
	return err
}

// exchange is cut short only by Close, since the server complains in the job's log of a client that leaves an answer unread.
func (c *Client) exchange(requests ...Request) (values [][]byte, err error) {
	conn := c.conn
	if c.server.Patience > 0 {
		_ = conn.SetDeadline(time.Now().Add(c.server.Patience))
	}
	defer context.AfterFunc(c.closed, func() { _ = conn.SetDeadline(time.Now()) })()
	var out []byte
	for _, r := range requests {
		for _, value := range r.Values {
			if len(value) > MaxValue {
				return nil, fmt.Errorf("a value of %d bytes is more than a TCPStore takes", len(value))
			}
		}
		out = r.appendTo(out)
	}
	_, err = conn.Write(out)
	for i := 0; i < len(requests) && err == nil; i++ {
		values, err = requests[i].readAnswer(c.in, values)
	}
	if err != nil {
		c.hangUp()
		return nil, err
	}
	return values, nil
}

func (c *Client) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// Close is final.
func (c *Client) Close() error {
	c.close()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.hangUp()
	return nil
}
