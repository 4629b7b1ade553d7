# A job for your own Prometheus, which needs make-credentials' `prometheus` folder at /credentials.
scrape_configs:
  - job_name: stretto
    scheme: https
    # Pods are called by their addresses, and every server's certificate has this name.
    tls_config: {ca_file: /credentials/ca.crt, server_name: localhost}
    authorization: {credentials_file: /credentials/prometheus.secret}
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [stretto]}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: role}
      - {source_labels: [__meta_kubernetes_pod_label_stretto_cluster], target_label: stretto_cluster}
