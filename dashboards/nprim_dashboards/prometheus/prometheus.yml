global:
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nprim
    honor_labels: true  # so that a Pushgateway can be a target too
    file_sd_configs:
      - files: [nprim-targets.json]  # `nprim monitor` writes it: [{"targets": ["127.0.0.1:9464"]}]
