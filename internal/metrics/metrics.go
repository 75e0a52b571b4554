// Package metrics serves an agent's /metrics and /healthz. Only names that an
// operator has chosen are labels, since names are without number.
package metrics

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ralock/ralock/client"
)

// Metrics counts what a node does. It is a node.Observer.
type Metrics struct {
	waits, holds prometheus.Histogram
	lost, views  prometheus.Counter
	successes    []prometheus.Collector
}

// New returns metrics at zero.
func New() *Metrics {
	histogram := func(name, help string) prometheus.Histogram {
		buckets := []float64{.0001, .001, .01, .1, .5, 1, 5, 15, 60, 300, 1800, 7200}
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Metrics{
		waits: histogram("ralock_wait_seconds", "Time from a request to its grant."),
		holds: histogram("ralock_hold_seconds", "Time from a grant to its release."),
		lost:  counter("ralock_locks_lost_total", "Locks taken from their holders."),
		views: counter("ralock_view_changes_total", "Views installed."),
	}
}

func (m *Metrics) Granted(waited time.Duration) { m.waits.Observe(waited.Seconds()) }
func (m *Metrics) Released(held time.Duration)  { m.holds.Observe(held.Seconds()) }
func (m *Metrics) Lost()                        { m.lost.Inc() }
func (m *Metrics) ViewInstalled()               { m.views.Inc() }

// ReportSuccesses adds the time of each name's last successful run. It comes before Handler.
func (m *Metrics) ReportSuccesses(names []string, lastSuccess func(name string) time.Time) {
	for _, name := range names {
		m.successes = append(m.successes, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "ralock_last_success_timestamp_seconds", ConstLabels: prometheus.Labels{"name": name},
			Help: "When a run under this name last succeeded on any host, or 0 if none is on record.",
		}, func() float64 { return max(0, float64(lastSuccess(name).UnixMilli())/1000) }))
	}
}

// StatusFunc asks the node how it stands.
type StatusFunc func(context.Context) (client.Status, error)

func (f StatusFunc) ask() (client.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return f(ctx)
}

// Handler serves the two pages, read-only.
func (m *Metrics) Handler(status StatusFunc) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.waits, m.holds, m.lost, m.views, statusCollector{status},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(m.successes...)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		switch s, err := status.ask(); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case !s.Ready:
			http.Error(w, s.Problem, http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}
