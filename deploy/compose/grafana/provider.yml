apiVersion: 1
providers:
  - name: chunkline
    type: file
    options: {path: /etc/grafana/dashboards}
