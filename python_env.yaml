# Only uv: MLflow caches this environment, so a project installed here would go stale.
# No Python version: MLflow then asks pyenv for the one that it runs on, not for the newest patch.
build_dependencies: [pip]
dependencies: [uv]
