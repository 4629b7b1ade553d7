global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/config/alerts.yml]

scrape_configs:
  - job_name: stretto
    scheme: https
    tls_config: {ca_file: /credentials/ca.crt}
    authorization: {credentials_file: /credentials/prometheus.secret}
    static_configs:
      - targets: ["router:9464"]
        labels: {role: router}
      - targets: ["control-plane:9464"]
        labels: {role: control-plane, stretto_cluster: main}
      - targets: ["evaluator:9464"]
        labels: {role: evaluator, stretto_cluster: main}
