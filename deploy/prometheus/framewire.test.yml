# promtool test rules framewire.test.yml
# Each alert is quiet after 10 minutes, and after 30 fires for the faulty series alone.
rule_files:
  - framewire.rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="framewire"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: FramewireDown, eval_time: 10m}
      - alertname: FramewireDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "critical", job: "framewire"}
            exp_annotations:
              summary: The service does not answer. See journalctl -u framewired.

  - interval: 1m
    input_series:
      - {series: 'framewire_volume_up{volume="show"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: FramewireVolumeDown, eval_time: 10m}
      - alertname: FramewireVolumeDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "critical", volume: "show"}
            exp_annotations:
              summary: A volume is not mounted or does not answer, so it takes no jobs.

  - interval: 1m
    input_series:
      - {series: 'framewire_volume_free_bytes{volume="show"}', values: 6x10 4x30}
      - {series: 'framewire_volume_size_bytes{volume="show"}', values: 100x40}
    alert_rule_test:
      - {alertname: FramewireVolumeNearlyFull, eval_time: 10m}
      - alertname: FramewireVolumeNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", volume: "show"}
            exp_annotations:
              summary: A volume has under 5% of its space free.

  - interval: 1m
    input_series:
      - {series: 'framewire_errors_total{kind="mismatch"}', values: 0x20 1x20}
      - {series: 'framewire_errors_total{kind="conflict"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: FramewireBadBytes, eval_time: 10m}
      - alertname: FramewireBadBytes
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "critical", kind: "mismatch"}
            exp_annotations:
              summary: Files failed to write or to verify. Suspect the disk or the memory.

  - interval: 1m
    input_series:
      - {series: 'framewire_jobs_total{key="dit",outcome="failed"}', values: 0x20 1x20}
      - {series: 'framewire_jobs_total{key="dit",outcome="complete"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: FramewireJobsFailing, eval_time: 10m}
      - alertname: FramewireJobsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", key: "dit"}
            exp_annotations:
              summary: A job ended without landing whole. See framewire jobs.

  - interval: 1m
    input_series:
      - {series: 'framewire_active_jobs{instance="a"}', values: 1x40}
      - {series: 'framewire_received_bytes_total{instance="a"}', values: 0+100x10 1000x30}
      - {series: 'framewire_active_jobs{instance="b"}', values: 1x40}
      - {series: 'framewire_files_total{instance="b"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: FramewireStuck, eval_time: 10m}
      - alertname: FramewireStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a"}
            exp_annotations:
              summary: Jobs are running and nothing moves.

  - interval: 1m
    input_series:
      - {series: 'framewire_queued_jobs', values: 0 1x5 0x5 3x30}
    alert_rule_test:
      - {alertname: FramewireQueueing, eval_time: 10m}
      - alertname: FramewireQueueing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: Clients have queued for a long time. Raise memory or max_jobs.

  - interval: 1m
    input_series:
      - {series: 'framewire_tcp_fallbacks_total{instance="a",key="dit"}', values: 0x20 1x20}
      - {series: 'framewire_rdma_port_up{instance="a"}', values: 1x40}
      - {series: 'framewire_tcp_fallbacks_total{instance="b",key="dit"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: FramewireFallingBackToTcp, eval_time: 10m}
      - alertname: FramewireFallingBackToTcp
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "info", instance: "a", key: "dit"}
            exp_annotations:
              summary: A client wanted RDMA and took TCP. Run framewire doctor on its host.

  - interval: 1m
    input_series:
      - {series: 'framewire_rdma_port_up{port="1"}', values: 1x10 0x30}
      - {series: 'framewire_rdma_port_up{port="2"}', values: 0x40}
    alert_rule_test:
      - {alertname: FramewirePortDown, eval_time: 10m}
      - alertname: FramewirePortDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", port: "1"}
            exp_annotations:
              summary: An RDMA port that was active has gone down.

  - interval: 1m
    input_series:
      - {series: 'framewire_rdma_port_events_total{counter="packet_seq_err"}', values: 0x10 0+600x30}
      - {series: 'framewire_rdma_port_events_total{counter="port_rcv_data"}', values: 0+9000x40}
    alert_rule_test:
      - {alertname: FramewireFabricErrors, eval_time: 10m}
      - alertname: FramewireFabricErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", counter: "packet_seq_err"}
            exp_annotations:
              summary: An RDMA port is losing packets. Check cables, and that traffic_class is the lossless one.

  - interval: 1m
    input_series:
      - {series: 'framewire_on_complete_total{outcome="failed"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: FramewireOnCompleteFailing, eval_time: 10m}
      - alertname: FramewireOnCompleteFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", outcome: "failed"}
            exp_annotations:
              summary: A volume's on_complete command failed. The log has its output.

  - interval: 1m
    input_series:
      - {series: 'framewire_config_ok', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: FramewireReloadFailed, eval_time: 10m}
      - alertname: FramewireReloadFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: The last reload failed, so old settings and keys are in force.
