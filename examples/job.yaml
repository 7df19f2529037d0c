# Two pods of eight GPUs under torchrun. collwatch needs no volume and no setting.
# After a hang, each pod's termination message has the verdict, and the Job runs both again.
apiVersion: v1
kind: Service
metadata:
  name: train # gives the first pod the name train-0.train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 10 # counts pods, so a hang uses two
  # No exit code fails the Job at once: a pod whose peer was evicted may exit with 1, as a bug does.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: train
          image: IMAGE
          command: [collwatch, run, --, torchrun]
          args:
            - --nnodes=2
            - --nproc-per-node=8
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=train-0.train
            - train.py
          resources:
            limits:
              nvidia.com/gpu: 8
