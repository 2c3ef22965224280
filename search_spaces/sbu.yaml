# GeomNet and SPDNet on SBU. Each of the five folds has a search of its own.
dataset: sbu
trials: 8
seeds: 3
models:
  geomnet:
    k: {low: 0, high: 3}
    k_prime: {low: 0, high: 10}
    clusters: {low: 30, high: 240, step: 30}
    lr: {low: 3e-4, high: 3e-2, log: true}
    manifold_lr: {low: 1e-4, high: 1e-1, log: true}
  spdnet:
