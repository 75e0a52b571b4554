package metrics

import "github.com/prometheus/client_golang/prometheus"

// statusCollector reads the node's status at each scrape, so these metrics cost
// the lock path nothing.
type statusCollector struct{ status StatusFunc }

// Describe sends nothing, which lets Collect describe each metric where it reads it.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	s, err := c.status.ask()
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	gauge := func(name string, value float64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	gauge("ralock_ready", oneIf(s.Ready), "Whether this agent can grant locks.")
	gauge("ralock_can_stop", oneIf(s.CanStop), "Whether the other members are a majority without this one.")
	gauge("ralock_disk_error", oneIf(s.DiskError != ""), "Whether this agent cannot store its state.")
	gauge("ralock_epoch", float64(s.Epoch), "Number of the current view.")
	gauge("ralock_members", float64(s.Members), "Members in the current view.")
	gauge("ralock_members_active", float64(s.Active), "Members that are not down.")
	gauge("ralock_members_suspended", float64(len(s.Suspended)), "Members that are suspended, or whose earlier process is.")
	gauge("ralock_waiters_barred", float64(s.Barred), "Requests at this agent that wait for a suspended member.")
	gauge("ralock_lease_seconds", float64(s.Lease), "Length of the cluster's lease.")
	gauge("ralock_lease_left_seconds", float64(s.LeaseLeft), "What remains of this agent's lease.")
	gauge("ralock_clients", float64(s.Clients), "Local clients connected.")
	gauge("ralock_holders", float64(s.Held), "Locks held through this agent.")
	gauge("ralock_waiters", float64(s.Waiting), "Requests waiting at this agent.")
	gauge("ralock_ledger_holds", float64(s.Ledger.Holds), "Names under a durable hold, in the whole cluster.")
	gauge("ralock_ledger_marks", float64(s.Ledger.Marks), "Periods of --once-per that are remembered.")
	gauge("ralock_ledger_used_ratio", s.Ledger.Used, "Share of the ledger's nearest limit that is used.")
	gauge("ralock_ledger_in_step", oneIf(s.Ledger.InStep), "Whether this agent's copy of the ledger is up to date.")
	gauge("ralock_ledger_waiting", float64(s.Ledger.Waiting), "Changes that this agent has asked of the ledger, not yet committed.")
	gauge("ralock_ledger_error", oneIf(s.Ledger.Error != ""), "Whether this agent cannot store its copy of the ledger.")

	suspended := prometheus.NewDesc("ralock_member_suspended", "1 for each suspended member.", []string{"member"}, nil)
	for _, name := range s.Suspended {
		out <- prometheus.MustNewConstMetric(suspended, prometheus.GaugeValue, 1, name)
	}
	heartbeats := prometheus.NewDesc("ralock_heartbeats_sent_total", "Heartbeats, acknowledgements and accounts sent.", nil, nil)
	out <- prometheus.MustNewConstMetric(heartbeats, prometheus.CounterValue, float64(s.Heartbeats))
	sent := prometheus.NewDesc("ralock_messages_sent_total", "Lock messages sent.", []string{"kind"}, nil)
	for kind, n := range s.Sent {
		out <- prometheus.MustNewConstMetric(sent, prometheus.CounterValue, float64(n), kind)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
