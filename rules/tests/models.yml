rule_files: [../models.yml]
evaluation_interval: 1m
tests:
  - name: JobLikelyToFail is one alert for the user whose risk is high, and outlasts a pause
    interval: 1m
    input_series:
      - {series: 'forewarn_model_score{rule="JobLikelyToFail", cluster="a", user="bob"}', values: 0.5x4 0.9x4 0.1x30}
      - {series: 'forewarn_model_score{rule="JobLikelyToFail", cluster="a", user="alice"}', values: 0.79x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: JobLikelyToFail, exp_alerts: []}
      - eval_time: 20m
        alertname: JobLikelyToFail
        exp_alerts:
          - exp_labels: {cluster: a, user: bob, severity: info}
            exp_annotations:
              summary: "Likely to fail: jobs, of bob"
              description: "The risk is 90%."
      - {eval_time: 30m, alertname: JobLikelyToFail, exp_alerts: []}

  - name: JobLikelyToHitTimeLimit waits for the chance to stay high
    interval: 1m
    input_series:
      - {series: 'forewarn_model_score{rule="JobLikelyToHitTimeLimit", cluster="a", user="bob"}', values: 0.9 0.7x4 0.85x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: JobLikelyToHitTimeLimit, exp_alerts: []}
      - eval_time: 10m
        alertname: JobLikelyToHitTimeLimit
        exp_alerts:
          - exp_labels: {cluster: a, user: bob, severity: info}
            exp_annotations:
              summary: "Likely to run out of time: jobs, of bob"
              description: >-
                The chance is 85%. An administrator can raise a running job's limit with
                `scontrol update JobId=JOB TimeLimit=+MINUTES`.

  - name: JobUnlikeItsName lets a job start up, and passes over one that is only a little unusual
    interval: 1m
    input_series:
      - {series: 'forewarn_model_score{rule="JobUnlikeItsName", cluster="a", job_id="7", application="gromacs"}', values: 0.9x20}
      - {series: 'forewarn_model_score{rule="JobUnlikeItsName", cluster="a", job_id="8", application="gromacs"}', values: 0.9x10 0.1x10}
      - {series: 'forewarn_model_score{rule="JobUnlikeItsName", cluster="a", job_id="9", application="lammps"}', values: 0.69x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: JobUnlikeItsName, exp_alerts: []}
      - eval_time: 16m
        alertname: JobUnlikeItsName
        exp_alerts:
          - exp_labels: {cluster: a, job_id: "7", application: gromacs, severity: info}
            exp_annotations:
              summary: Job 7 is named like gromacs, but does not behave like it
              description: >-
                It is unlike the gromacs jobs that the model was trained on. It may have a new kind of input, be stuck,
                or be another program.

  - name: NodeBehavingStrangely is one alert for breaches within half an hour
    interval: 1m
    input_series:
      - series: 'forewarn_model_score{rule="NodeBehavingStrangely", cluster="a", node="n1"}'
        values: 0.2x4 2.5x4 0.3x19 1.5x4 0.3x40
      - {series: 'forewarn_model_score{rule="NodeBehavingStrangely", cluster="a", node="n2"}', values: 0.99x75}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodeBehavingStrangely, exp_alerts: []}
      - eval_time: 28m
        alertname: NodeBehavingStrangely
        exp_alerts:
          - exp_labels: {cluster: a, node: n1, severity: info}
            exp_annotations:
              summary: n1 is not behaving as usual
              description: Its anomaly score is 2.5, and a score over 1 is rare.
      - {eval_time: 70m, alertname: NodeBehavingStrangely, exp_alerts: []}

  - name: CryptoMiningSuspected pages at 5 points of 6 and is quiet at 4, and outlasts a pause
    interval: 1m
    input_series:
      - series: 'forewarn_model_score{rule="CryptoMiningSuspected", cluster="a", job_id="7", user="bob"}'
        values: 0.67x4 0.83x4 0.5x30
      - series: 'forewarn_model_score{rule="CryptoMiningSuspected", cluster="a", node="n1", pid="99", uid="1002"}'
        values: 0.5x4 1x4 0.5x30
      - series: 'forewarn_model_score{rule="CryptoMiningSuspected", cluster="a", user="carol"}'
        values: 0.5x4 0.83x4 0.5x30
    alert_rule_test:
      - {eval_time: 4m, alertname: CryptoMiningSuspected, exp_alerts: []}
      - eval_time: 20m
        alertname: CryptoMiningSuspected
        exp_alerts:
          - exp_labels: {cluster: a, job_id: "7", user: bob, severity: critical}
            exp_annotations:
              summary: Job 7 of bob may be mining cryptocurrency
              description: This is not proof, so look at the process before you act.
          - exp_labels: {cluster: a, node: n1, pid: "99", uid: "1002", severity: critical}
            exp_annotations:
              summary: Process 99 on n1, in no job, of uid 1002 may be mining cryptocurrency
              description: This is not proof, so look at the process before you act.
          - exp_labels: {cluster: a, user: carol, severity: critical}
            exp_annotations:
              summary: A job or process of carol may be mining cryptocurrency
              description: This is not proof, so look at the process before you act.
      - {eval_time: 30m, alertname: CryptoMiningSuspected, exp_alerts: []}

  - name: CryptoMiningSuspected only warns of what honest work could show too
    interval: 1m
    input_series:
      - {series: 'forewarn_model_score{rule="CryptoMiningSuspected", cluster="a", job_id="7", user="bob"}', values: 0.75x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: CryptoMiningSuspected
        exp_alerts:
          - exp_labels: {cluster: a, job_id: "7", user: bob, severity: warning}
            exp_annotations:
              summary: Job 7 of bob may be mining cryptocurrency
              description: This is not proof, so look at the process before you act.
