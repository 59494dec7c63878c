# A campaign on KubeRay. It needs the image, a volume claim `nprim-results`, and the campaign as a config map:
#   kubectl create configmap nprim-campaign --from-file=campaign.toml
#   kubectl apply -f rayjob.yaml
# Only the head mounts the volume. If the job is retried, it resumes from there.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nprim-campaign
spec:
  entrypoint: nprim bench /campaign/campaign.toml --out /results/campaign --metrics-port 9464 --metrics-host 0.0.0.0
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # keep it off spot nodes, and workers off it
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: neural-primitive
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
                - {name: campaign, mountPath: /campaign}
          volumes:
            - {name: results, persistentVolumeClaim: {claimName: nprim-results}}
            - {name: campaign, configMap: {name: nprim-campaign}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 0
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: neural-primitive
                resources:
                  requests: {cpu: "8", memory: 24Gi}
                  limits: {cpu: "8", memory: 24Gi}
