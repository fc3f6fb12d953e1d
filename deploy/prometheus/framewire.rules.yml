groups:
  - name: framewire
    rules:
      - alert: FramewireDown
        expr: up{job="framewire"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer. See journalctl -u framewired.

      - alert: FramewireVolumeDown
        expr: framewire_volume_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A volume is not mounted or does not answer, so it takes no jobs.

      - alert: FramewireVolumeNearlyFull
        expr: framewire_volume_free_bytes / framewire_volume_size_bytes < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A volume has under 5% of its space free.

      - alert: FramewireBadBytes
        expr: increase(framewire_errors_total{kind=~"mismatch|write_failed"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Files failed to write or to verify. Suspect the disk or the memory.

      - alert: FramewireJobsFailing
        expr: sum without (outcome) (increase(framewire_jobs_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job ended without landing whole. See framewire jobs.

      - alert: FramewireStuck
        expr: >-
          framewire_active_jobs > 0
          unless on (instance) sum by (instance) (rate(framewire_received_bytes_total[5m])) > 0
          unless on (instance) sum by (instance) (rate(framewire_sent_bytes_total[5m])) > 0
          unless on (instance) sum by (instance) (rate(framewire_files_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs are running and nothing moves.

      - alert: FramewireQueueing
        expr: framewire_queued_jobs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clients have queued for a long time. Raise memory or max_jobs.

      - alert: FramewireFallingBackToTcp
        expr: increase(framewire_tcp_fallbacks_total[15m]) > 0 and on (instance) framewire_rdma_port_up
        labels: {severity: info}
        annotations:
          summary: A client wanted RDMA and took TCP. Run framewire doctor on its host.

      - alert: FramewirePortDown
        expr: framewire_rdma_port_up == 0 and max_over_time(framewire_rdma_port_up[1d]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An RDMA port that was active has gone down.

      - alert: FramewireFabricErrors
        expr: rate(framewire_rdma_port_events_total{counter=~"port_rcv_errors|port_xmit_discards|symbol_error|link_downed|packet_seq_err|out_of_sequence|out_of_seq_request|local_ack_timeout_err|completer_retry_err|retry_exceeded_err"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An RDMA port is losing packets. Check cables, and that traffic_class is the lossless one.

      - alert: FramewireOnCompleteFailing
        expr: increase(framewire_on_complete_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A volume's on_complete command failed. The log has its output.

      - alert: FramewireReloadFailed
        expr: framewire_config_ok == 0
        labels: {severity: warning}
        annotations:
          summary: The last reload failed, so old settings and keys are in force.
