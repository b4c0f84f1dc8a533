package cli

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

func (f *flags) addMetrics(c *cobra.Command) {
	c.Flags().StringVar(&f.metricsListen, "metrics-listen", "",
		"with --follow, the `address` at which Prometheus gets /metrics")
}

func describeMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("millrace_"+name, help, append([]string{"name"}, labels...), nil)
}

var (
	syncLag     = describeMetric("sync_lag_seconds", "How far the target is behind the source.")
	syncRows    = describeMetric("sync_rows_total", "The rows that were copied, inserted, updated and deleted.", "op")
	syncParked  = describeMetric("sync_parked_rows", "The rows that have parked changes.")
	syncLogKept = describeMetric("source_log_bytes", "The log that the source keeps for the sync.")
	syncLogRoom = describeMetric("source_log_headroom_ratio", "The share of the source's retention that is left.")
)

// syncMeter is the pump.Progress of a sync, and a prometheus.Collector.
type syncMeter struct {
	pump.Progress
	job pump.Job

	mu       sync.Mutex
	counts   change.Counts
	status   pump.Status
	statusAt time.Time
}

func (m *syncMeter) Copied(table change.Name, rows int64) {
	m.Progress.Copied(table, rows)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Copied += rows
}

func (m *syncMeter) Applied(counts change.Counts) {
	m.Progress.Applied(counts)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(counts)
}

func (m *syncMeter) report(s pump.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status, m.statusAt = s, time.Now()
}

func (*syncMeter) Describe(chan<- *prometheus.Desc) {}

// scrapeTimeout is how long a scrape waits for the source, well within what Prometheus allows by default.
const scrapeTimeout = 3 * time.Second

func (m *syncMeter) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	counts, status, age := m.counts, m.status, time.Since(m.statusAt)
	m.mu.Unlock()
	gauge := func(d *prometheus.Desc, value float64) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, m.job.Name)
	}
	gauge(syncLag, status.LagAfter(age).Seconds())
	gauge(syncParked, float64(status.Parked))
	for op, rows := range counts.ByOp() {
		out <- prometheus.MustNewConstMetric(syncRows, prometheus.CounterValue, float64(rows), m.job.Name, op)
	}
	if status.Position.Token == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	if retention, err := admin.Retention(ctx, m.job, status.Position); err == nil { // else the lag tells
		gauge(syncLogKept, float64(retention.Bytes))
		gauge(syncLogRoom, retention.Room)
	}
}

// serveMetrics has some jobs report to a server for Prometheus, which runs until stop is called.
func (a *app) serveMetrics(ctx context.Context, address string, routes []config.Route) (stop func(), _ error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	for i := range routes {
		job := &routes[i].Job
		meter := &syncMeter{Progress: job.Progress, job: *job, statusAt: time.Now()}
		job.Progress, job.Report = meter, meter.report
		registry.MustRegister(meter)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, problem.Newf(problem.Config, "--metrics-listen: %v", err).
			Fixf("give a free one, as in 127.0.0.1:9340")
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // until it is closed
	a.console.log.Info("metrics are at http://" + listener.Addr().String() + "/metrics")
	return func() { _ = server.Close() }, nil
}
