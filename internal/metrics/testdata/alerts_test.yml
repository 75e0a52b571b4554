# For `promtool test rules`. There is a sample a minute, from minute 0: "1x9" is ten ones, "_x9" is
# nine missing samples, and "0+2x9" counts up in twos. Each check lists all that fires at that time.
rule_files: [../../../scripts/packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: an agent that is down for two minutes
    interval: 1m
    input_series:
      - {series: 'up{job="ralock",instance="dead"}', values: 1 0x9}
      - {series: 'up{job="ralock",instance="restarted"}', values: 1 0 0 1x7}
      - {series: 'up{job="other",instance="other"}', values: 0x10}
    promql_expr_test:
      - {eval_time: 2m, expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 3m, expr: *firing, exp_samples: [{labels: '{alertname="RalockAgentDown",instance="dead"}', value: 1}]}

  - name: an agent that cannot grant for a minute
    interval: 1m
    input_series:
      - {series: 'ralock_ready{instance="cut-off"}', values: 1 0x9}
      - {series: 'ralock_ready{instance="failover"}', values: 1 0 1x8}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="RalockCannotGrant",instance="cut-off"}', value: 1}]}

  - name: a member that is down for ten minutes is one alert
    interval: 1m
    input_series:
      - {series: 'ralock_members{job="ralock",instance="a"}', values: 3x20}
      - {series: 'ralock_members{job="ralock",instance="b"}', values: 3x20}
      - {series: 'ralock_members_active{job="ralock",instance="a"}', values: 3 2x13 3x5}
      - {series: 'ralock_members_active{job="ralock",instance="b"}', values: 3 2x13 3x5}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 11m
        alertname: RalockMemberDown
        exp_alerts:
          - exp_labels: {job: ralock, severity: warning}
            exp_annotations: {summary: "1 down. Start the member, or remove it with `ralock force-leave`."}

  - name: no spare member, in a cluster that could have one
    interval: 1m
    input_series:
      - {series: 'ralock_can_stop{instance="of-three"}', values: 1 0x15}
      - {series: 'ralock_ready{instance="of-three"}', values: 1x16}
      - {series: 'ralock_members{instance="of-three"}', values: 3x16}
      - {series: 'ralock_can_stop{instance="of-two"}', values: 0x16}
      - {series: 'ralock_ready{instance="of-two"}', values: 1x16}
      - {series: 'ralock_members{instance="of-two"}', values: 2x16}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="RalockNoSpareMember",instance="of-three"}', value: 1}]}

  - name: a loss at minute 30, however the scrapes fall
    interval: 1m
    input_series:
      - {series: 'ralock_locks_lost_total{instance="first"}', values: 0x29 1x20}
      - {series: 'ralock_locks_lost_total{instance="unscraped"}', values: 0x4 _x25 1x20}
      - {series: 'ralock_locks_lost_total{instance="new"}', values: _x30 1x20}
      - {series: 'ralock_locks_lost_total{instance="restarted"}', values: 1x50}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: 0x29 1790x20}
      - {series: 'ralock_locks_lost_total{instance="old-loss"}', values: 1x4 _x25 1x20}
      - {series: 'ralock_locks_lost_total{instance="no-loss"}', values: 1x29 0x20}
      - {series: 'process_start_time_seconds{instance="no-loss"}', values: 0x29 1790x20}
    promql_expr_test:
      - {eval_time: 29m, expr: *firing, exp_samples: []}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RalockLockLost",instance="first"}', value: 1}
          - {labels: '{alertname="RalockLockLost",instance="unscraped"}', value: 1}
          - {labels: '{alertname="RalockLockLost",instance="new"}', value: 1}
          - {labels: '{alertname="RalockLockLost",instance="restarted"}', value: 1}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: a dip in the lease, during which the agent is not ready
    interval: 1m
    input_series:
      - {series: 'ralock_lease_seconds{instance="a"}', values: 5x20}
      - {series: 'ralock_lease_left_seconds{instance="a"}', values: 4.9x9 2 4.9x9}
      - {series: 'ralock_ready{instance="a"}', values: 1x9 0 1x9}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="RalockLeaseMarginLow",instance="a"}', value: 1}]}
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: a new length of lease, or a restart, is no dip
    interval: 1m
    input_series:
      - {series: 'ralock_lease_seconds{instance="longer"}', values: 5x9 30x20}
      - {series: 'ralock_lease_left_seconds{instance="longer"}', values: 4.9x10 29.8x19}
      - {series: 'ralock_ready{instance="longer"}', values: 1x30}
      - {series: 'ralock_lease_seconds{instance="shorter"}', values: 30x9 5x20}
      - {series: 'ralock_lease_left_seconds{instance="shorter"}', values: 29.8x9 4.9x20}
      - {series: 'ralock_lease_seconds{instance="restarted"}', values: 5x30}
      - {series: 'ralock_lease_left_seconds{instance="restarted"}', values: 4.9x9 0 4.9x19}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count_over_time(ALERTS[30m])', exp_samples: []}

  - name: flapping, and not a rolling restart of forty members
    interval: 1m
    input_series:
      - {series: 'ralock_view_changes_total{instance="flapping"}', values: 0+3x15}
      - {series: 'ralock_members{instance="flapping"}', values: 3x15}
      - {series: 'ralock_view_changes_total{instance="rolling"}', values: 0+8x15}
      - {series: 'ralock_members{instance="rolling"}', values: 40x15}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="RalockViewsFlapping",instance="flapping"}', value: 1}]}

  - name: a disk error
    interval: 1m
    input_series:
      - {series: 'ralock_disk_error{instance="a"}', values: 0 1 0}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: [{labels: '{alertname="RalockDiskError",instance="a"}', value: 1}]}
      - {eval_time: 2m, expr: *firing, exp_samples: []}

  - name: a ledger that cannot be stored, and one that fills
    interval: 1m
    input_series:
      - {series: 'ralock_ledger_error{instance="a"}', values: 0 1 1 0 0}
      - {series: 'ralock_ledger_used_ratio{instance="a",job="ralock"}', values: 0.1 0.5 0.5 0.8 0.9}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="RalockLedgerError",instance="a"}', value: 1}]}
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="RalockLedgerFilling"}', value: 1}]}

  - name: waiters from minute 10, with and without grants
    interval: 1m
    input_series:
      - {series: 'ralock_waiters{instance="stuck"}', values: 0x9 1x64 0x5}
      - {series: 'ralock_wait_seconds_count{instance="stuck"}', values: 0+1x9 9x70}
      - {series: 'ralock_waiters{instance="new"}', values: _x10 1x64 stale}
      - {series: 'ralock_wait_seconds_count{instance="new"}', values: _x10 0x64 stale}
      - {series: 'ralock_waiters{instance="busy"}', values: 0x9 3x70}
      - {series: 'ralock_wait_seconds_count{instance="busy"}', values: 0+1x80}
    promql_expr_test:
      - {eval_time: 69m, expr: *firing, exp_samples: []}
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RalockWaitersStuck",instance="stuck"}', value: 1}
          - {labels: '{alertname="RalockWaitersStuck",instance="new"}', value: 1}
      - {eval_time: 75m, expr: *firing, exp_samples: []}

  - name: three quarters of the epochs
    interval: 1m
    input_series:
      - {series: 'ralock_epoch{job="ralock",instance="a"}', values: 201326591 201326592}
      - {series: 'ralock_epoch{job="ralock",instance="b"}', values: 201326591 201326592}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: []}
      - {eval_time: 1m, expr: *firing, exp_samples: [{labels: '{alertname="RalockEpochsRunningOut"}', value: 1}]}
