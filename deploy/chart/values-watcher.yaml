# The watcher alone, one release for each cluster and namespace. Also give image.repository.
mode: watcher

runService:
  # These fit a run service that is installed as `flyte-recorder` in the same namespace.
  url: http://flyte-recorder:8090
  tokenSecret: flyte-recorder-tokens
