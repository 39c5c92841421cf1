# Only uv: MLflow caches this environment, so a project installed here would go stale.
python: "3.11"
build_dependencies: [pip]
dependencies: [uv]
