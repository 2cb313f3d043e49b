# One replica of the service, which runs jobs in its own namespace. docs/operating.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: towline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: towline-service
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # Each of the rest serves only what it names, and can go if nobody needs that.
  # Dry runs, which fit a job to the namespace's Pod Security level and LimitRanges:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # --secret, --send, --each, the agent, and what manifests bring:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create, get, patch]}
  # --fetch, a large --send, --warm, --workers, usage, and getting into jobs:
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  # --port and port-forward:
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create, get]}
  # --from cronjob/NAME:
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: towline-service
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: towline-service}
subjects:
  - {kind: ServiceAccount, name: towline}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline
data:
  service.toml: |
    [caps]
    per-namespace = 100
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: towline
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: towline
spec:
  selector: {app.kubernetes.io/name: towline}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: towline
spec:
  replicas: 1
  # SQLite has one writer.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: towline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline}
    spec:
      serviceAccountName: towline
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: towline
          image: "{{IMAGE}}"
          args:
            - serve
            - --listen=0.0.0.0:8443
            - --tls-cert=/etc/towline/tls/tls.crt
            - --tls-key=/etc/towline/tls/tls.key
            - --config=/etc/towline/config/service.toml
          env:
            - {name: TOWLINE_STATE_DIR, value: /var/lib/towline}
            - name: TOWLINE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: TOWLINE_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: towline, key: admin-token}}
            - name: TOWLINE_ENCRYPTION_KEY
              valueFrom: {secretKeyRef: {name: towline, key: encryption-key}}
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/towline}
            - {name: temporary, mountPath: /tmp}
            - {name: config, mountPath: /etc/towline/config}
            - {name: tls, mountPath: /etc/towline/tls}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: towline}}
        - {name: temporary, emptyDir: {}}
        - {name: config, configMap: {name: towline}}
        - {name: tls, secret: {secretName: towline-tls}}
