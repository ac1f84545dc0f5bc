{{- if and .Values.guard.enabled (ne .Values.mode "service") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "recorder.globalName" . }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
spec:
  # An object so malformed that these expressions fail would never get a receipt.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [flyte.org]
        apiVersions: ["*"]
        resources: [taskactions]
        operations: [DELETE]
  variables:
    - name: labels
      expression: oldObject.metadata.?labels.orValue({})
    - name: finished
      expression: >-
        oldObject.?status.?conditions.orValue([]).exists(c,
          c.?type.orValue('') in ['Succeeded', 'Failed'] && c.?status.orValue('') == 'True')
    # Children inherit their parent's labels, so a receipt that names another object is none.
    - name: hasReceipt
      expression: >-
        variables.labels[?'flyte-recorder/recorded'].orValue('') == 'true' &&
        variables.labels[?'flyte-recorder/recorded-uid'].orValue(oldObject.metadata.uid) == oldObject.metadata.uid
    # Without these four there is no row to write, and so no receipt to wait for.
    - name: namesAnAction
      expression: >-
        [['project', 'project'], ['domain', 'domain'], ['runName', 'run'], ['actionName', 'action']].all(names,
          variables.labels[?('flyte.org/' + names[1])].orValue('') != '' ||
          size(oldObject.?spec[?names[0]].orValue('')) > 0)
    - name: isAlreadyGoing
      expression: has(oldObject.metadata.deletionTimestamp) || has(namespaceObject.metadata.deletionTimestamp)
  validations:
    - expression: >-
        !variables.finished || variables.hasReceipt || !variables.namesAnAction || variables.isAlreadyGoing
      reason: Forbidden
      message: >-
        flyte-recorder has not yet recorded this finished TaskAction. Try again later, or, to delete it unrecorded,
        first run: kubectl label --overwrite taskaction NAME flyte-recorder/recorded=true flyte-recorder/recorded-uid-
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "recorder.globalName" . }}
  labels: {{- include "recorder.labels" . | nindent 4 }}
spec:
  policyName: {{ include "recorder.globalName" . }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Values.watcher.namespace | quote }}
{{- end }}
