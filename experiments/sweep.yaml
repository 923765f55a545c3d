# After `torchml demo --out runs/demo`: python -m experiments.sweep experiments/sweep.yaml
command: som
file: ../runs/demo/weather.csv
validation: ../runs/demo/weather_later.csv
clusters: 4
sweep:
  shape: [8x8, 16x16]
  learner:
    final_radius: [0.3, 1.0, 2.0]
