# Written by `make manifests`, from deploy/helm/perfsnap/templates/collector.yaml.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: perfsnap-collector
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
automountServiceAccountToken: false
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: perfsnap-collector
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 12Gi
---
apiVersion: v1
kind: Service
metadata:
  name: perfsnap-collector
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
  ports:
    - name: http
      port: 7447
      targetPort: api
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: perfsnap-collector
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  replicas: 1
  strategy:
    # Two cannot share the database. The agents spool meanwhile.
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: perfsnap-collector
      app.kubernetes.io/instance: "perfsnap"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfsnap-collector
        app.kubernetes.io/instance: "perfsnap"
        app.kubernetes.io/part-of: perfsnap
    spec:
      serviceAccountName: perfsnap-collector
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: tokens
          image: "perfsnap-collector:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [perfsnap-fill-secret]
          args:
            - --secret=perfsnap-tokens
            - --mounted=/etc/perfsnap/tokens
            - --credentials=/etc/perfsnap/api
            - upload
            - read
            - trigger
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tokens, mountPath: /etc/perfsnap/tokens, readOnly: true}
            - {name: api, mountPath: /etc/perfsnap/api, readOnly: true}
      containers:
        - name: collector
          image: "perfsnap-collector:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--data=/var/lib/perfsnap-collector/data"
            - "--listen=:7447"
            - "--query-memory=256MiB"
            - "--read-token-file=/etc/perfsnap/tokens/read"
            - "--retention-size=10GiB"
            - "--trigger-token-file=/etc/perfsnap/tokens/trigger"
            - "--upload-token-file=/etc/perfsnap/tokens/upload"
          ports:
            - name: api
              containerPort: 7447
          # A migration of the database may take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTP}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTP}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/perfsnap-collector}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/perfsnap/tokens, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: "perfsnap-collector"
        # For SQLite's temporary files.
        - name: tmp
          emptyDir: {}
        - name: tokens
          secret:
            secretName: "perfsnap-tokens"
            defaultMode: 288 # 0440
        # The service account's token, which only the init container gets.
        - name: api
          projected:
            defaultMode: 288
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef: {fieldPath: metadata.namespace}
