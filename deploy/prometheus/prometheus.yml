# Merge this into Prometheus's own configuration. The rules and the dashboard expect the job's name.
rule_files:
  - framewire.rules.yml

scrape_configs:
  - job_name: framewire
    scrape_interval: 15s
    static_configs:
      # To scrape from another host, give `metrics` in framewired.toml an address that it can reach.
      - targets: ["127.0.0.1:9424"]
