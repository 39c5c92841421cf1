# The detector of hosts: dvc repro hosts/dvc.yaml
# Its outputs are not cached, so that `dvc pull` never asks for them where nobody has made them.
stages:
  simulate:
    wdir: ..
    cmd: python src/stage.py host_scenes
    params: [hosts/behaviour.yaml: [seed, scenes]]
    outs: [hosts/outputs/scenes: {cache: false}]
    deps: [src/flowsieve/stages/host_scenes.py, src/flowsieve/simulation, src/flowsieve/hosts,
      src/flowsieve/connections, src/flowsieve/capture]

  window:
    wdir: ..
    cmd: python src/stage.py host_windows
    params: [hosts/behaviour.yaml: [seed, trusted]]
    outs: [hosts/outputs/windows: {cache: false}]
    deps: [hosts/outputs/scenes, hosts/benign, src/flowsieve/stages/host_windows.py,
      src/flowsieve/simulation, src/flowsieve/hosts]

  train:
    wdir: ..
    cmd: python src/stage.py host_training
    params: [hosts/behaviour.yaml: [seed, models]]
    outs: [hosts/outputs/runs: {cache: false}]
    deps: [hosts/outputs/windows, src/flowsieve/stages/host_training.py,
      src/flowsieve/models, src/flowsieve/training]

  calibrate:
    wdir: ..
    cmd: python src/stage.py host_thresholds
    params: [hosts/behaviour.yaml: [detector, budgets]]
    outs: [hosts/outputs/detector: {cache: false}]
    deps: [hosts/outputs/windows, hosts/outputs/runs, src/flowsieve/stages/host_thresholds.py,
      src/flowsieve/detector/behaviour.py, src/flowsieve/detector/manifest.py]

  register:
    wdir: ..
    cmd: python src/stage.py host_admission
    params: [registry.name]
    outs: [hosts/outputs/registered.json: {cache: false}]
    deps: [hosts/outputs/detector, src/flowsieve/stages/host_admission.py, src/flowsieve/registry]
