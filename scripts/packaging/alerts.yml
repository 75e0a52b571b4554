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
        expr: increase(ralock_locks_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.instance }} lost its lock and was stopped. The agent's log names it."
      - alert: RalockLeaseMarginLow
        expr: min_over_time(ralock_lease_left_seconds[5m]) < ralock_lease_seconds / 2 and min_over_time(ralock_ready[5m]) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} came close to losing its lease. Check its load and network."
      - alert: RalockViewsFlapping
        expr: increase(ralock_view_changes_total[15m]) > 30
        labels: {severity: warning}
        annotations:
          summary: "Members keep dropping out and returning, as seen from {{ $labels.instance }}."
      - alert: RalockDiskError
        expr: ralock_disk_error == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its data directory, and so cannot vote."
      - alert: RalockWaitersStuck
        expr: min_over_time(ralock_waiters[1h]) > 0 and increase(ralock_wait_seconds_count[1h]) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Requests on {{ $labels.instance }} have waited an hour, as standbys do. See `ralock locks`."
