package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/hub/history"
	"github.com/millrace/millrace/internal/scheduler"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("millrace_"+name, help, labels, nil)
}

var (
	jobState = describe("job_state", "1 for the state that a job is in, and 0 for the others.", "hub", "channel",
		"name", "state")
	jobLag = describe("job_lag_seconds", "How far a capture or integrate job is behind the source.", "hub",
		"channel", "name")
	jobBacklog = describe("job_backlog_changes", "The changes in the router that a job has yet to apply.", "hub",
		"channel", "name")
	jobRows = describe("job_rows_total", "The rows that a job has copied, inserted, updated and deleted.", "hub",
		"channel", "name", "op")
	jobDiffers = describe("compare_differs", "1 if a comparison has found that the copy differs.", "hub", "channel",
		"name")
	routerBytes = describe("router_bytes", "The size of a channel's router log.", "hub", "channel")
	routerLimit = describe("router_limit_bytes", "The size at which the capture stops.", "hub", "channel")
	sourceBytes = describe("source_log_bytes", "The log that the source keeps for a channel.", "hub", "channel")
	sourceRoom  = describe("source_log_headroom_ratio", "The share of the source's retention that is left.", "hub",
		"channel")
	alarms       = describe("alarms", "The conditions of alerts that hold.", "hub")
	problems     = describe("problems", "What needs a person, as the status lists it.", "hub")
	agentUp      = describe("agent_up", "1 if an agent has answered when it was last asked.", "hub", "agent")
	nodeUp       = describe("node_up", "1 if a node of the cluster holds its lease.", "node")
	queriesEnded = describe("queries_total", "The queries that have ended on this node.", "hub", "state")
	queriesNow   = describe("queries_active", "The queries that are waiting or running on this node.", "hub", "state")
	querySeconds = describe("query_seconds_total", "The time that those have taken which have ended.", "hub")
	diskFree     = describe("disk_free_bytes", "What is free where the hub keeps its state.", "hub")
)

// statusCollector is a prometheus.Collector.
type statusCollector []hub.Status

func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (f statusCollector) Collect(out chan<- prometheus.Metric) {
	one := map[bool]float64{true: 1}
	for _, s := range f {
		gauge := func(d *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{s.Hub}, labels...)...)
		}
		gauge(alarms, float64(len(s.Alarms)))
		gauge(problems, float64(len(s.FindProblems())))
		gauge(diskFree, float64(s.Disk.Free))
		for _, a := range s.Agents {
			gauge(agentUp, one[a.State == "connected"], a.Address)
		}
		for _, c := range s.Channels {
			gauge(routerBytes, float64(c.RouterBytes), c.Name)
			gauge(routerLimit, float64(c.RouterLimit), c.Name)
			gauge(sourceBytes, float64(c.SourceBytes), c.Name)
			gauge(sourceRoom, c.SourceRoom, c.Name)
		}
		for _, j := range s.Jobs {
			for _, state := range scheduler.States {
				gauge(jobState, one[j.State == state], j.Channel, j.Name, string(state))
			}
			if j.Kind == hub.Compare {
				gauge(jobDiffers, one[j.Differs], j.Channel, j.Name)
			} else if j.Flows() {
				gauge(jobLag, j.Lag, j.Channel, j.Name)
				gauge(jobBacklog, float64(j.Backlog), j.Channel, j.Name)
				for op, n := range j.Counts.ByOp() {
					out <- prometheus.MustNewConstMetric(jobRows, prometheus.CounterValue, float64(n), s.Hub, j.Channel,
						j.Name, op)
				}
			}
		}
	}
}

// nodeCollector is a prometheus.Collector.
type nodeCollector []hub.Node

func (nodeCollector) Describe(chan<- *prometheus.Desc) {}

func (all nodeCollector) Collect(out chan<- prometheus.Metric) {
	for _, n := range all {
		out <- prometheus.MustNewConstMetric(nodeUp, prometheus.GaugeValue,
			map[bool]float64{true: 1}[n.State != "down"], n.Name)
	}
}

// queryCollector is a prometheus.Collector. It has the totals of each hub.
type queryCollector map[string]history.Totals

func (queryCollector) Describe(chan<- *prometheus.Desc) {}

func (all queryCollector) Collect(out chan<- prometheus.Metric) {
	for name, totals := range all {
		out <- prometheus.MustNewConstMetric(querySeconds, prometheus.CounterValue, totals.Seconds, name)
		for state, count := range totals.Queries {
			metric, kind := queriesEnded, prometheus.CounterValue
			if state == history.Waiting || state == history.Running {
				metric, kind = queriesNow, prometheus.GaugeValue
			}
			out <- prometheus.MustNewConstMetric(metric, kind, float64(count), name, string(state))
		}
	}
}

// addMetrics shows each caller the hubs that it may view.
func (s *service) addMetrics() {
	op := operation("GET ", auth.None, "Get metrics for Prometheus")
	op.Path = "/metrics"
	huma.Register(s.api, op, func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
		var all statusCollector
		queries := queryCollector{}
		for _, h := range s.Hubs() {
			if callerOf(ctx).In(h.Name).Includes(auth.Viewer) {
				all = append(all, h.Status(ctx))
				queries[h.Name] = h.History.Totals()
			}
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(all, queries, nodeCollector(s.Nodes()), collectors.NewGoCollector(),
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return &huma.StreamResponse{Body: func(c huma.Context) {
			r, w := humago.Unwrap(c)
			promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
		}}, nil
	})
}
