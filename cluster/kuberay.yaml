# One sweep on a Ray cluster of its own, for KubeRay 1.6 or later. Edit the three places marked
# EDIT, then run `kubectl apply -f cluster/kuberay.yaml`. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: geombench-sweep
spec:
  # EDIT: add `--project NAME` to publish to W&B.
  entrypoint: geombench sweep search_spaces/ntu120-xsub.yaml --address auto
  # A retry makes a new cluster, on which the sweep resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        # With no CPUs of its own, the head cannot be given trials.
        num-cpus: "0"
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              # EDIT: an image built from cluster/Dockerfile.
              image: &image registry.example.org/geombench:1
              env:
                - {name: GEOMBENCH_HOME, value: /mnt/shared/geombench}
                - {name: GEOMBENCH_SOURCE, value: /mnt/shared/ntu}
                # With statistics off Ray still posts one report, unless it has no address for it.
                - {name: RAY_USAGE_STATS_REPORT_URL, value: none}
                - name: WANDB_API_KEY
                  valueFrom:
                    secretKeyRef: {name: wandb, key: api-key, optional: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /mnt/shared}
          volumes: &volumes
            - name: shared
              # EDIT: a ReadWriteMany claim that holds the raw files, and will hold the home.
              persistentVolumeClaim: {claimName: geombench}
    workerGroupSpecs:
      - groupName: gpu
        # KubeRay submits the job once this worker is ready, however long its node takes to start.
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
                volumeMounts: *mounts
            volumes: *volumes
