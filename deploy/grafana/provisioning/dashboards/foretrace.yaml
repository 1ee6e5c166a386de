apiVersion: 1
providers:
  - name: Foretrace
    type: file
    options:
      path: /etc/grafana/dashboards
