# Alert rules for Prometheus. List this file under rule_files.
groups:
  - name: yoke
    rules:
      # Set the job's name. A pod that was scaled away has no `up`, and so raises nothing.
      - alert: YokeDown
        expr: up{job="yoke"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer on INTERNAL_ADDR"
      - alert: YokeHasNoWorkers
        expr: oxphp_workers_current == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves on {{ $labels.instance }}. Its log has the boot error"
      - alert: YokePoolStalled
        expr: oxphp_pool_stalled == 1
        labels: {severity: critical}
        annotations:
          summary: "Requests wait on {{ $labels.instance }} while workers are idle"
      - alert: YokeRefusesRequests
        expr: sum without (reason) (rate(oxphp_admission_refused_total{reason!="shutting_down"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers 503 for lack of workers"
      - alert: YokeServerErrors
        expr: >-
          sum without (status) (rate(oxphp_responses_by_status_total{status="5xx"}[5m]))
          / sum without (status) (rate(oxphp_responses_by_status_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 5% of the responses of {{ $labels.instance }} are 5xx"
      - alert: YokeQueueIsSlow
        expr: histogram_quantile(0.95, rate(oxphp_queue_wait_us_bucket[5m])) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait over 100 ms for a worker on {{ $labels.instance }}. Add workers or instances"
      - alert: YokeAcceptsNoConnections
        expr: oxphp_accept_stalled == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at MAX_CONNECTIONS, or out of descriptors"
      - alert: YokeWorkersCrash
        expr: increase(yoke_workers_crashed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker died on {{ $labels.instance }}. Its log names the request"
      - alert: YokeReloadFailed
        expr: increase(yoke_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "New code did not boot on {{ $labels.instance }}"
      - alert: YokeRequestIsStuck
        expr: sum without (worker_id, kind) (rate(oxphp_worker_stuck_total{kind!="io"}[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "A request keeps a worker busy on {{ $labels.instance }}. `yoke status` names it"
      - alert: YokeLeaksMemory
        expr: increase(oxphp_worker_recycles_by_reason_total{reason="max_memory"}[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Workers on {{ $labels.instance }} keep outgrowing their memory"
