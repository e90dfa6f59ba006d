// Package metrics counts what an owner does, for Prometheus. No metric carries a name or a value from
// the store, so they can be served without a secret. All is safe for concurrent use.
package metrics

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const namespace = "zarrjournal"

// Metrics are those of one journald.
type Metrics struct {
	registry *prometheus.Registry

	writes, bytes                      atomic.Uint64
	fsync, acknowledgement, compaction prometheus.Histogram
	compactedKeys, compactedBytes      prometheus.Counter
	refused, failed, responses         *prometheus.CounterVec
}

// New returns metrics that are all zero.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(m.registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: namespace, Name: name + "_total", Help: help}
	}
	seconds := func(name, help string, least time.Duration) prometheus.Histogram {
		return add.NewHistogram(prometheus.HistogramOpts{
			Namespace: namespace, Name: name + "_seconds", Help: help, Buckets: prometheus.ExponentialBuckets(least.Seconds(), 2, 18),
		})
	}
	add.NewCounterFunc(counter("writes", "Acknowledged writes."), func() float64 { return float64(m.writes.Load()) })
	add.NewCounterFunc(counter("written_bytes", "Data in acknowledged writes."), func() float64 { return float64(m.bytes.Load()) })
	m.fsync = seconds("fsync", "Time of each fsync of the log.", 100*time.Microsecond)
	m.acknowledgement = seconds("acknowledgement", "Time from a write's arrival to its acknowledgement.", 100*time.Microsecond)
	m.compaction = seconds("compaction", "Time of each compaction that succeeded.", 10*time.Millisecond)
	m.compactedKeys = add.NewCounter(counter("compacted_keys", "Keys that compactions changed."))
	m.compactedBytes = add.NewCounter(counter("compacted_bytes", "Bytes that compactions stored."))
	m.refused = add.NewCounterVec(counter("write_errors", "Writes that were refused."), []string{"kind"})
	m.failed = add.NewCounterVec(counter("compaction_errors", "Compactions that failed."), []string{"kind"})
	m.responses = add.NewCounterVec(counter("http_reads", "Reads of a version's key over HTTP, by status."), []string{"code"})
	// A series that starts at its first error shows no increase for it.
	for kind := fault.Canceled; kind <= fault.Damaged; kind++ {
		if kind.Error() != "" {
			m.refused.WithLabelValues(label(kind))
			m.failed.WithLabelValues(label(kind))
		}
	}
	m.responses.WithLabelValues(strconv.Itoa(http.StatusInternalServerError))
	return m
}

func label(kind fault.Kind) string { return strings.ReplaceAll(kind.Error(), " ", "_") }

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Written returns how many writes, and bytes in them, were acknowledged.
func (m *Metrics) Written() (writes, bytes uint64) { return m.writes.Load(), m.bytes.Load() }

// Synced counts an fsync of the log.
func (m *Metrics) Synced(took time.Duration) { m.fsync.Observe(took.Seconds()) }

// Acknowledged counts a write, whose code is zero or the [fault.Kind] of its refusal.
func (m *Metrics) Acknowledged(bytes int, took time.Duration, code uint32) {
	if code != 0 {
		m.refused.WithLabelValues(label(fault.Kind(code))).Inc()
		return
	}
	m.writes.Add(1)
	m.bytes.Add(uint64(bytes))
	m.acknowledgement.Observe(took.Seconds())
}

// Compacted counts a compaction.
func (m *Metrics) Compacted(result *api.Compaction, err error) {
	if err != nil {
		m.failed.WithLabelValues(label(fault.KindOf(err))).Inc()
		return
	}
	m.compaction.Observe(result.GetSeconds())
	m.compactedKeys.Add(float64(result.GetChangedKeys()))
	m.compactedBytes.Add(float64(result.GetStoredBytes()))
}

// Read counts a read over HTTP.
func (m *Metrics) Read(status int) { m.responses.WithLabelValues(strconv.Itoa(status)).Inc() }

// Watch adds gauges of an owner's status. Call it once.
func (m *Metrics) Watch(status func() *api.StatusResponse) {
	gauge := func(name, help string, value func(*api.StatusResponse) uint64) {
		promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help},
			func() float64 { return float64(value(status())) })
	}
	gauge("version", "The newest version.", (*api.StatusResponse).GetVersion)
	gauge("published_version", "The version that the plain view holds in full.", (*api.StatusResponse).GetPublished)
	gauge("epoch", "How many owners the store has had.", (*api.StatusResponse).GetEpoch)
	gauge("waiting_writes", "Writes that are acknowledged and not yet compacted.", (*api.StatusResponse).GetWaitingWrites)
	gauge("waiting_bytes", "Data in the waiting writes.", (*api.StatusResponse).GetWaitingBytes)
	gauge("log_bytes", "Size of the log.", (*api.StatusResponse).GetLogBytes)
	gauge("open_jobs", "Jobs that are neither committed nor aborted.", func(s *api.StatusResponse) uint64 { return uint64(len(s.Jobs)) })
	gauge("conflicts", "Keys that another tool changed under waiting writes.", func(s *api.StatusResponse) uint64 { return uint64(len(s.Conflicts)) })
}
