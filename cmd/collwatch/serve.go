package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/collwatch/collwatch/internal/job/cluster"
)

const (
	defaultListen = "127.0.0.1:9475"
	scrapeLimit   = 30 * time.Second
	maxScrapes    = 4
)

func init() { commands = append(commands, newServeCommand) }

func newServeCommand() *cobra.Command {
	var choice jobChoice
	var listen string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve Prometheus metrics for the running jobs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := choice.open()
			if err != nil {
				return err
			}
			defer all.close()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return serveMetrics(ctx, cmd, listen, &jobCollector{
				errors: cmd.ErrOrStderr(),
				read: func(ctx context.Context) ([]*cluster.Status, error) {
					jobs, _, err := choice.find(ctx, all)
					return jobs, err
				},
			})
		},
	}
	choice.addFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "HOST:PORT; a PORT alone is on loopback, and :PORT on every interface")
	return cmd
}

func serveMetrics(ctx context.Context, cmd *cobra.Command, address string, collector prometheus.Collector) error {
	if _, err := strconv.Atoi(address); err == nil {
		address = net.JoinHostPort("127.0.0.1", address)
	}
	// An empty address, as from an unset variable, would mean every interface.
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("--listen: %q is neither HOST:PORT nor a port", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, Timeout: scrapeLimit}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: scrapeLimit}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	fmt.Fprintf(cmd.OutOrStdout(), "serving http://%s/metrics\n", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
