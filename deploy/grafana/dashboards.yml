# For /etc/grafana/provisioning/dashboards/. Put framewire.json in the folder named below.
apiVersion: 1
providers:
  - name: framewire
    type: file
    options:
      path: /var/lib/grafana/dashboards/framewire
