# Runs the pod again after a hang, an eviction or a kill, and fails the Job on an error of the program's own.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 5
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      - action: FailJob
        onExitCodes:
          containerName: train
          operator: NotIn
          values: [75, 137, 143]
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: IMAGE
          command: [collwatch, run, --, torchrun, --nproc-per-node=8, train.py]
