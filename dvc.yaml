# Each stage lists the data, params and modules that it reads; tests/test_dvc_yaml.py checks the modules.
stages:
  ingest:
    cmd: python src/stage.py ingest
    params: [data]
    outs:
      # Both persist, so that an empty data/incoming cannot replace real flows with simulated ones.
      - data/raw: {persist: true}
      - data/source.json: {persist: true, cache: false}
    deps:
      - data/incoming
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/ingest.py
      - src/flowsieve/datasets/meter.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/raw.py
      - src/flowsieve/datasets/simulate.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/convert.py
      - src/flowsieve/flows/delimited.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/frames.py
      - src/flowsieve/flows/inspection.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/lengths.py
      - src/flowsieve/flows/lines.py
      - src/flowsieve/flows/numbers.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/reader.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/specs.py

  sample:
    cmd: python src/stage.py sample
    params: [seeds, sample, split]
    outs: [data/sampled/main, data/sampled/resized]
    deps:
      - data/raw
      - data/source.json
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/pool.py
      - src/flowsieve/datasets/sample.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/flows/timestamps.py
      - src/flowsieve/models/specs.py

  train:
    foreach: ${compare}
    do:
      cmd: python src/stage.py train ${item}
      params: [seeds, training, "models.${item}"]
      outs: ["runs/${item}", "reports/plots/${item}.csv"]
      metrics: ["reports/metrics/${item}.json"]
      deps:
        - data/sampled/main
        - src/stage.py
        - src/flowsieve/console.py
        - src/flowsieve/errors.py
        - src/flowsieve/files.py
        - src/flowsieve/params.py
        - src/flowsieve/paths.py
        - src/flowsieve/processes.py
        - src/flowsieve/runtime.py
        - src/flowsieve/settings.py
        - src/flowsieve/datasets/parquet.py
        - src/flowsieve/datasets/partition.py
        - src/flowsieve/datasets/source.py
        - src/flowsieve/datasets/split.py
        - src/flowsieve/evaluation/calibration.py
        - src/flowsieve/evaluation/charts.py
        - src/flowsieve/evaluation/confusion.py
        - src/flowsieve/evaluation/intervals.py
        - src/flowsieve/evaluation/metrics.py
        - src/flowsieve/evaluation/scores.py
        - src/flowsieve/evaluation/verdicts.py
        - src/flowsieve/evaluation/wording.py
        - src/flowsieve/flows/ahead.py
        - src/flowsieve/flows/cells.py
        - src/flowsieve/flows/columns.py
        - src/flowsieve/flows/exporters.py
        - src/flowsieve/flows/fingerprints.py
        - src/flowsieve/flows/labels.py
        - src/flowsieve/flows/layouts.py
        - src/flowsieve/flows/lengths.py
        - src/flowsieve/flows/pieces.py
        - src/flowsieve/flows/schemas.py
        - src/flowsieve/flows/table.py
        - src/flowsieve/models/attention.py
        - src/flowsieve/models/backend.py
        - src/flowsieve/models/bins.py
        - src/flowsieve/models/encodings.py
        - src/flowsieve/models/export.py
        - src/flowsieve/models/gaps.py
        - src/flowsieve/models/graph.py
        - src/flowsieve/models/network.py
        - src/flowsieve/models/specs.py
        - src/flowsieve/models/tokens.py
        - src/flowsieve/models/trees.py
        - src/flowsieve/studies/logged.py
        - src/flowsieve/studies/outputs.py
        - src/flowsieve/studies/train.py
        - src/flowsieve/tracking/logbook.py
        - src/flowsieve/tracking/runs.py
        - src/flowsieve/tracking/store.py
        - src/flowsieve/training/augment.py
        - src/flowsieve/training/experiment.py
        - src/flowsieve/training/fit.py
        - src/flowsieve/training/fitted.py
        - src/flowsieve/training/metering.py
        - src/flowsieve/training/networks.py
        - src/flowsieve/training/outcome.py
        - src/flowsieve/training/rehearsal.py
        - src/flowsieve/training/rivals.py
        - src/flowsieve/training/state.py
        - src/flowsieve/training/step.py
        - src/flowsieve/training/weights.py

  more_data:
    cmd: python src/stage.py more_data
    params: [seeds, training, models.sto]
    outs: [runs/sto-resized, reports/plots/sto-resized.csv]
    metrics: [reports/metrics/sto-resized.json]
    deps:
      - data/sampled/resized
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/runtime.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/evaluation/calibration.py
      - src/flowsieve/evaluation/charts.py
      - src/flowsieve/evaluation/confusion.py
      - src/flowsieve/evaluation/intervals.py
      - src/flowsieve/evaluation/metrics.py
      - src/flowsieve/evaluation/scores.py
      - src/flowsieve/evaluation/verdicts.py
      - src/flowsieve/evaluation/wording.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/cells.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/lengths.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/attention.py
      - src/flowsieve/models/backend.py
      - src/flowsieve/models/bins.py
      - src/flowsieve/models/encodings.py
      - src/flowsieve/models/export.py
      - src/flowsieve/models/gaps.py
      - src/flowsieve/models/graph.py
      - src/flowsieve/models/network.py
      - src/flowsieve/models/specs.py
      - src/flowsieve/models/tokens.py
      - src/flowsieve/models/trees.py
      - src/flowsieve/studies/logged.py
      - src/flowsieve/studies/more_data.py
      - src/flowsieve/studies/outputs.py
      - src/flowsieve/studies/train.py
      - src/flowsieve/tracking/logbook.py
      - src/flowsieve/tracking/runs.py
      - src/flowsieve/tracking/store.py
      - src/flowsieve/training/augment.py
      - src/flowsieve/training/experiment.py
      - src/flowsieve/training/fit.py
      - src/flowsieve/training/fitted.py
      - src/flowsieve/training/metering.py
      - src/flowsieve/training/networks.py
      - src/flowsieve/training/outcome.py
      - src/flowsieve/training/rehearsal.py
      - src/flowsieve/training/rivals.py
      - src/flowsieve/training/state.py
      - src/flowsieve/training/step.py
      - src/flowsieve/training/weights.py

  ablation:
    cmd: python src/stage.py ablation
    params: [seeds, training, models.stb, models.sto, ablation]
    outs: [runs/ablation]
    deps:
      - data/sampled/main
      - runs/stb
      - runs/sto
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/runtime.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/evaluation/calibration.py
      - src/flowsieve/evaluation/charts.py
      - src/flowsieve/evaluation/confusion.py
      - src/flowsieve/evaluation/intervals.py
      - src/flowsieve/evaluation/metrics.py
      - src/flowsieve/evaluation/scores.py
      - src/flowsieve/evaluation/verdicts.py
      - src/flowsieve/evaluation/wording.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/cells.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/lengths.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/attention.py
      - src/flowsieve/models/backend.py
      - src/flowsieve/models/bins.py
      - src/flowsieve/models/encodings.py
      - src/flowsieve/models/export.py
      - src/flowsieve/models/gaps.py
      - src/flowsieve/models/graph.py
      - src/flowsieve/models/network.py
      - src/flowsieve/models/specs.py
      - src/flowsieve/models/tokens.py
      - src/flowsieve/models/trees.py
      - src/flowsieve/studies/ablation.py
      - src/flowsieve/studies/logged.py
      - src/flowsieve/tracking/logbook.py
      - src/flowsieve/tracking/runs.py
      - src/flowsieve/tracking/store.py
      - src/flowsieve/training/augment.py
      - src/flowsieve/training/experiment.py
      - src/flowsieve/training/fit.py
      - src/flowsieve/training/fitted.py
      - src/flowsieve/training/metering.py
      - src/flowsieve/training/networks.py
      - src/flowsieve/training/outcome.py
      - src/flowsieve/training/rehearsal.py
      - src/flowsieve/training/rivals.py
      - src/flowsieve/training/state.py
      - src/flowsieve/training/step.py
      - src/flowsieve/training/weights.py

  search:
    cmd: python src/stage.py search
    params: [seeds, training, models.sto, search]
    outs:
      - runs/search: {persist: true}  # the Optuna study, so that a killed search resumes
      - runs/sto-tuned
      - reports/plots/sto-tuned.csv
    metrics: [reports/metrics/sto-tuned.json]
    deps:
      - data/sampled/main
      - runs/sto
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/runtime.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/evaluation/calibration.py
      - src/flowsieve/evaluation/charts.py
      - src/flowsieve/evaluation/confusion.py
      - src/flowsieve/evaluation/intervals.py
      - src/flowsieve/evaluation/metrics.py
      - src/flowsieve/evaluation/scores.py
      - src/flowsieve/evaluation/verdicts.py
      - src/flowsieve/evaluation/wording.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/cells.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/lengths.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/attention.py
      - src/flowsieve/models/backend.py
      - src/flowsieve/models/bins.py
      - src/flowsieve/models/encodings.py
      - src/flowsieve/models/export.py
      - src/flowsieve/models/gaps.py
      - src/flowsieve/models/graph.py
      - src/flowsieve/models/network.py
      - src/flowsieve/models/specs.py
      - src/flowsieve/models/tokens.py
      - src/flowsieve/models/trees.py
      - src/flowsieve/studies/keys.py
      - src/flowsieve/studies/logged.py
      - src/flowsieve/studies/outputs.py
      - src/flowsieve/studies/search.py
      - src/flowsieve/studies/shared_study.py
      - src/flowsieve/studies/trials.py
      - src/flowsieve/tracking/logbook.py
      - src/flowsieve/tracking/runs.py
      - src/flowsieve/tracking/store.py
      - src/flowsieve/training/augment.py
      - src/flowsieve/training/experiment.py
      - src/flowsieve/training/fit.py
      - src/flowsieve/training/fitted.py
      - src/flowsieve/training/metering.py
      - src/flowsieve/training/networks.py
      - src/flowsieve/training/outcome.py
      - src/flowsieve/training/rehearsal.py
      - src/flowsieve/training/rivals.py
      - src/flowsieve/training/state.py
      - src/flowsieve/training/step.py
      - src/flowsieve/training/weights.py

  cross_fit:
    foreach: ${registry.candidates}
    do:
      cmd: python src/stage.py cross_fit ${item}
      params: [seeds]
      outs: ["runs/_folds/${item}"]
      deps:
        - data/sampled/main
        - runs/${item}

  calibrate:
    foreach: ${registry.candidates}
    do:
      cmd: python src/stage.py calibrate ${item}
      params: [seeds, registry.false_alarm_budget]
      outs: ["runs/detectors/${item}"]
      deps:
        - data/sampled/main
        - runs/${item}
        - runs/_folds/${item}
        - src/stage.py
        - src/flowsieve/console.py
        - src/flowsieve/errors.py
        - src/flowsieve/files.py
        - src/flowsieve/params.py
        - src/flowsieve/paths.py
        - src/flowsieve/processes.py
        - src/flowsieve/runtime.py
        - src/flowsieve/settings.py
        - src/flowsieve/datasets/parquet.py
        - src/flowsieve/datasets/partition.py
        - src/flowsieve/datasets/source.py
        - src/flowsieve/datasets/split.py
        - src/flowsieve/detector/familiarity.py
        - src/flowsieve/detector/manifest.py
        - src/flowsieve/evaluation/calibration.py
        - src/flowsieve/evaluation/confusion.py
        - src/flowsieve/evaluation/metrics.py
        - src/flowsieve/evaluation/scores.py
        - src/flowsieve/evaluation/verdicts.py
        - src/flowsieve/flows/ahead.py
        - src/flowsieve/flows/columns.py
        - src/flowsieve/flows/exporters.py
        - src/flowsieve/flows/fingerprints.py
        - src/flowsieve/flows/labels.py
        - src/flowsieve/flows/layouts.py
        - src/flowsieve/flows/pieces.py
        - src/flowsieve/flows/schemas.py
        - src/flowsieve/flows/table.py
        - src/flowsieve/models/bins.py
        - src/flowsieve/models/encodings.py
        - src/flowsieve/models/gaps.py
        - src/flowsieve/models/graph.py
        - src/flowsieve/models/novelty.py
        - src/flowsieve/models/specs.py
        - src/flowsieve/studies/calibrate.py
        - src/flowsieve/training/deploy.py
        - src/flowsieve/training/outcome.py
        - src/flowsieve/training/state.py

  register:
    cmd: python src/stage.py register
    params: [seeds, registry.name, registry.candidates]
    outs:
      # Neither cached nor in git, so that a clone which has pulled everything still fills its registry.
      - reports/registered.json: {cache: false}
    deps:
      - data/sampled/main
      - runs/detectors
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/runtime.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/detector/allow.py
      - src/flowsieve/detector/engine.py
      - src/flowsieve/detector/explain.py
      - src/flowsieve/detector/familiarity.py
      - src/flowsieve/detector/manifest.py
      - src/flowsieve/evaluation/calibration.py
      - src/flowsieve/evaluation/charts.py
      - src/flowsieve/evaluation/confusion.py
      - src/flowsieve/evaluation/intervals.py
      - src/flowsieve/evaluation/metrics.py
      - src/flowsieve/evaluation/scores.py
      - src/flowsieve/evaluation/verdicts.py
      - src/flowsieve/evaluation/wording.py
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/cells.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/convert.py
      - src/flowsieve/flows/delimited.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/frames.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/lengths.py
      - src/flowsieve/flows/lines.py
      - src/flowsieve/flows/numbers.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/reader.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/bins.py
      - src/flowsieve/models/encodings.py
      - src/flowsieve/models/gaps.py
      - src/flowsieve/models/graph.py
      - src/flowsieve/models/specs.py
      - src/flowsieve/studies/register.py
      - src/flowsieve/tracking/admission.py
      - src/flowsieve/tracking/fetch.py
      - src/flowsieve/tracking/gate.py
      - src/flowsieve/tracking/logbook.py
      - src/flowsieve/tracking/packaging.py
      - src/flowsieve/tracking/registry.py
      - src/flowsieve/tracking/runs.py
      - src/flowsieve/tracking/store.py
      - src/flowsieve/training/outcome.py
      - src/flowsieve/training/state.py

  report:
    cmd: python src/stage.py report
    params: [seeds, compare, ablation, registry.false_alarm_budget]
    outs: [reports/report.html, reports/figures]
    deps:
      - runs
      - reports/registered.json
      - src/stage.py
      - src/flowsieve/console.py
      - src/flowsieve/errors.py
      - src/flowsieve/files.py
      - src/flowsieve/params.py
      - src/flowsieve/paths.py
      - src/flowsieve/processes.py
      - src/flowsieve/runtime.py
      - src/flowsieve/settings.py
      - src/flowsieve/datasets/parquet.py
      - src/flowsieve/datasets/partition.py
      - src/flowsieve/datasets/source.py
      - src/flowsieve/datasets/split.py
      - src/flowsieve/evaluation
      - src/flowsieve/flows/ahead.py
      - src/flowsieve/flows/columns.py
      - src/flowsieve/flows/exporters.py
      - src/flowsieve/flows/fingerprints.py
      - src/flowsieve/flows/labels.py
      - src/flowsieve/flows/layouts.py
      - src/flowsieve/flows/pieces.py
      - src/flowsieve/flows/schemas.py
      - src/flowsieve/flows/table.py
      - src/flowsieve/models/bins.py
      - src/flowsieve/models/encodings.py
      - src/flowsieve/models/gaps.py
      - src/flowsieve/models/graph.py
      - src/flowsieve/models/specs.py
      - src/flowsieve/pages
      - src/flowsieve/studies/published.py
      - src/flowsieve/studies/report.py
      - src/flowsieve/studies/report_figures.py
      - src/flowsieve/studies/tables.py
      - src/flowsieve/tracking/store.py
      - src/flowsieve/training/outcome.py
      - src/flowsieve/training/state.py

plots:
  - validation accuracy:
      x: epoch
      y:
        reports/plots/stb.csv: val_accuracy
        reports/plots/sto.csv: val_accuracy
        reports/plots/sto-tuned.csv: val_accuracy
  - reports/figures
