apiVersion: v2
name: flyte-recorder
description: Records every Flyte 2 TaskAction in Postgres, and heals the rows that were lost
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy v1 and the preStop sleep.
kubeVersion: ">=1.30.0-0"
