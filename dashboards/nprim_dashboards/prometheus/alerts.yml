groups:
  - name: nprim-jobs
    rules:
      - alert: NprimStalled
        # A Pushgateway keeps the last values of a job that has ended, and only those have a `run`.
        expr: time() - nprim_last_progress_timestamp_seconds{run=""} > 900
        labels: {severity: warning}
        annotations: {summary: "Nothing has finished for 15 minutes."}
      - alert: NprimVanished
        expr: up{job="nprim"} == 0 and on (instance) last_over_time(nprim_finished[10m]) == 0
          and on (instance) (last_over_time(nprim_bench_missing_episodes[10m]) > 100 or last_over_time(nprim_collect_missing_samples[10m]) > 100000)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A job stopped answering with much of its work left. The same command resumes it."}
      - alert: NprimNoWorkers
        expr: nprim_workers{run=""} == 0 and (nprim_bench_missing_episodes > 0 or nprim_collect_missing_samples > 0)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "There is work, and no node has room for a worker."}
      - alert: NprimWorkersFailing
        expr: increase(nprim_worker_failures_total[10m]) > clamp_min(nprim_workers, 5)
        labels: {severity: warning}
        annotations: {summary: "More workers failed in ten minutes than there are."}
      - alert: NprimFlightsLost
        expr: sum by (instance) (nprim_bench_stored_episodes{outcome="infrastructure_error"}) > 0
        labels: {severity: warning}
        annotations: {summary: "Some flights lost their worker on every attempt."}
      - alert: NprimPlannerErrors
        expr: sum by (instance, planner) (nprim_bench_stored_episodes{outcome="planner_error"})
          / sum by (instance, planner) (nprim_bench_stored_episodes) > 0.1
        labels: {severity: warning}
        annotations: {summary: "A planner raises, hangs or dies in over a tenth of its flights."}
      - alert: NprimTeacherFailing
        expr: nprim_collect_success_ratio{run=""} < 0.5 and on (instance) nprim_collect_pilot_info{pilot="teacher"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The teacher fails most tasks, so these settings teach little."}
      - alert: NprimRoundsNotLearning
        expr: nprim_pipeline_success_ratio{round!~"0|1"} < 0.2
        labels: {severity: warning}
        annotations: {summary: "In round {{ $labels.round }}, the policy still fails nearly every task."}
      - alert: NprimTrainingDiverged
        expr: nprim_train_loss != nprim_train_loss or nprim_train_loss == +Inf
        labels: {severity: critical}
        annotations: {summary: "The loss is not finite."}
  - name: nprim-flight
    rules:
      - alert: NprimFlightFault
        expr: nprim_flight_faults_total > 0
        labels: {severity: critical}
        annotations: {summary: "A fault ended the flight: {{ $labels.fault }}."}
      - alert: NprimSetpointsLate
        expr: histogram_quantile(0.99, rate(nprim_flight_setpoint_gap_seconds_bucket[20s])) > 0.04
        labels: {severity: warning}
        annotations: {summary: "Setpoints are late: the computer is overloaded or throttled."}
      - alert: NprimBatteryLow
        expr: nprim_flight_battery_ratio < 0.35 and on (instance) nprim_flight_phase == 1
        labels: {severity: warning}
        annotations: {summary: "The battery is under 35 %."}
      - alert: NprimOdometryWeak
        expr: nprim_flight_odometry_quality >= 1 and on (instance) nprim_flight_phase{phase!="done"} == 1
        labels: {severity: warning}
        annotations: {summary: "The lidar odometry is weak or worse."}
      - alert: NprimManyMovers
        expr: nprim_flight_tracks > 10
        labels: {severity: warning}
        annotations: {summary: "Over ten movers are tracked: a crowd, or false tracks from a bad pose or from wind in leaves."}
      - alert: NprimLogDropping
        expr: increase(nprim_flight_log_dropped_records_total[1m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The flight log's disk is too slow, or full."}
