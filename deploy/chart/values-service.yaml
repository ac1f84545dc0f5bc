# The run service alone. It has no access to the cluster. Also give image.repository and a database.
mode: service

networkPolicy:
  # Watchers of this chart, in any namespace. Add the ipBlock of each other cluster that reports here.
  from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: flyte-recorder
          app.kubernetes.io/component: watcher
