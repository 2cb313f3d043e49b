apiVersion: v1
kind: ConfigMap
metadata:
  name: database
data:
  DATABASE_NAME: shop
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox:1.35
          command: [echo, "migrating $(DATABASE_NAME) to {{VERSION}}"]
          envFrom:
            - configMapRef: {name: database}
