# Values for the Helm chart of prometheus-adapter, which hands the queue's depth to the autoscaler.
# Prometheus must label each pod's series with `namespace` and `pod`.
rules:
  custom:
    - seriesQuery: 'oxphp_queue_depth{namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      # One sample says little of a queue.
      metricsQuery: 'sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))'
