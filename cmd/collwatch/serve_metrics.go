package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
)

// Prometheus keeps the label "job" for itself.
func jobMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("collwatch_"+name, help, append([]string{"job_name", "attempt"}, labels...), nil)
}

func processMetric(name, help string) *prometheus.Desc {
	return jobMetric(name, help, "rank", "host", "process")
}

var (
	storeUpMetric     = prometheus.NewDesc("collwatch_store_up", "1 if the store could be read.", nil, nil)
	processesMetric   = jobMetric("processes", "Processes of a running job in each state.", "state")
	verdictMetric     = jobMetric("verdict", "1 for the kind of the job's present verdict.", "kind")
	culpritMetric     = jobMetric("culprit", "1 for each process at fault.", "rank", "host", "process", "kind")
	stragglerMetric   = jobMetric("straggler_cost_ratio", "Least share of the job's time that each slow rank costs.", "rank", "host", "process", "kind", "side")
	collectivesMetric = processMetric("collectives_total", "Collectives finished, eager and replayed.")
	transfersMetric   = processMetric("transfers_total", "Sends and receives finished, eager and replayed.")
	stallMetric       = processMetric("stall_seconds", "Age of the process's stall, or 0 if nothing has passed the warn threshold.")
	heardMetric       = processMetric("heartbeat_age_seconds", "Time since the process last reported.")
)

// jobCollector reads the store at each scrape.
type jobCollector struct {
	read   func(context.Context) ([]*cluster.Status, error)
	errors io.Writer
	down   atomic.Bool
}

// Describe implements prometheus.Collector.
func (c *jobCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		storeUpMetric, processesMetric, verdictMetric, culpritMetric, stragglerMetric, collectivesMetric, transfersMetric, stallMetric, heardMetric,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *jobCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeLimit)
	defer cancel()
	jobs, err := c.read(ctx)
	up := 1.0
	if wasDown := c.down.Swap(err != nil); err != nil {
		if up = 0; !wasDown {
			fmt.Fprintln(c.errors, "collwatch:", report.Printable(err.Error()))
		}
	}
	out <- prometheus.MustNewConstMetric(storeUpMetric, prometheus.GaugeValue, up)
	for _, job := range jobs {
		collectJob(out, job)
	}
}

func collectJob(out chan<- prometheus.Metric, job *cluster.Status) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		labels = append([]string{job.Job, job.Attempt}, labels...)
		for i, label := range labels {
			labels[i] = report.Printable(label)
		}
		out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
	counts := countConditions(job.Processes)
	for _, condition := range cluster.Conditions {
		emit(processesMetric, prometheus.GaugeValue, float64(counts[condition]), string(condition))
	}
	emit(verdictMetric, prometheus.GaugeValue, 1, string(job.Verdict.Kind))
	for _, s := range job.Stragglers {
		emit(stragglerMetric, prometheus.GaugeValue, s.Cost, strconv.Itoa(s.Rank), s.Host, s.Process, string(s.Kind), string(s.Side))
	}
	blame := map[string]string{}
	for _, culprit := range job.Verdict.Culprits {
		blame[culprit.Process] = string(culprit.Kind)
	}
	for _, p := range job.Processes {
		who := []string{rankText(p, ""), p.Host, p.ID}
		emit(collectivesMetric, prometheus.CounterValue, float64(p.Collectives), who...)
		emit(transfersMetric, prometheus.CounterValue, float64(p.Transfers), who...)
		emit(stallMetric, prometheus.GaugeValue, float64(p.StalledMs)/1000, who...)
		emit(heardMetric, prometheus.GaugeValue, float64(p.HeardMs)/1000, who...)
		if kind, blamed := blame[p.ID]; blamed {
			emit(culpritMetric, prometheus.GaugeValue, 1, append(who, kind)...)
		}
	}
}
