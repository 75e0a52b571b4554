# Prometheus alert rules for agents scraped under the job name "ralock".
groups:
  - name: ralock
    rules:
      - alert: RalockAgentDown
        expr: up{job="ralock"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so jobs there get no locks."
      - alert: RalockCannotGrant
        expr: ralock_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot grant locks. `ralock status` there says why."
      - alert: RalockMemberDown
        expr: max by (job) (ralock_members - ralock_members_active) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} down. Start the member, or remove it with `ralock force-leave`."
      - alert: RalockNoSpareMember
        expr: ralock_can_stop == 0 and ralock_ready == 1 and ralock_members > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "If {{ $labels.instance }} fails too, the cluster grants nothing."
      - alert: RalockLockLost
        # increase() needs a scrape on each side of the loss. The other lines find a loss while
        # the host could not be scraped, before its first scrape, and just after a restart.
        expr: |
          increase(ralock_locks_lost_total[10m]) > 0
          or ralock_locks_lost_total > last_over_time(ralock_locks_lost_total[1d] offset 10m)
          or (ralock_locks_lost_total > 0 unless last_over_time(ralock_locks_lost_total[1d] offset 10m))
          or (ralock_locks_lost_total > 0 and time() - process_start_time_seconds < 600)
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.instance }} lost its lock and was stopped. The agent's log names it."
      - alert: RalockLeaseMarginLow
        # What is left may be of an earlier, shorter lease. Nothing is left while an agent starts.
        expr: (min_over_time(ralock_lease_left_seconds[5m]) > 0) < min_over_time(ralock_lease_seconds[10m]) / 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} came close to losing its lease. Check its load and network."
      - alert: RalockViewsFlapping
        # A restart of every member in turn takes up to three views for each.
        expr: increase(ralock_view_changes_total[15m]) > clamp_min(4 * max_over_time(ralock_members[15m]), 30)
        labels: {severity: warning}
        annotations:
          summary: "Members keep dropping out and returning, as seen from {{ $labels.instance }}."
      - alert: RalockDiskError
        expr: ralock_disk_error == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its data directory, and so cannot vote."
      - alert: RalockLedgerError
        expr: ralock_ledger_error == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store durable holds. If a majority cannot, none is made or ended."
      - alert: RalockLedgerFilling
        expr: max by (job) (ralock_ledger_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "The ledger is over 80% full. Look in `ralock locks` for holds that nobody releases."
      - alert: RalockWaitersStuck
        # The offset keeps an agent with less than an hour of samples from matching.
        expr: |
          min_over_time(ralock_waiters[1h]) > 0 and ralock_waiters > 0 and ralock_waiters offset 1h > 0
          and increase(ralock_wait_seconds_count[1h]) == 0
        labels: {severity: info}
        annotations:
          summary: "Requests on {{ $labels.instance }} have waited an hour with no grant, as standbys do. See `ralock locks`."
      - alert: RalockEpochsRunningOut
        # The last epoch is 2^28 - 1, and every change of view takes one.
        expr: max by (job) (ralock_epoch) >= 2^28 * 3 / 4
        labels: {severity: warning}
        annotations:
          summary: "Three quarters of the cluster's epochs are used. After the last, its members cannot change, so plan a new cluster."
