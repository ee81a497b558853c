# A whole configuration for a Prometheus on dshd's machine. Or copy `rule_files` and the job into your own.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dshd # DshdUnreachable selects by this name
    static_configs:
      - targets: ["127.0.0.1:3083"] # main's port + 3; one for each home
