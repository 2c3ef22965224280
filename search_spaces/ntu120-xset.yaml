# GeomNet and SPDNet on the 26 mutual classes of NTU RGB+D 120, cross-setup.
dataset: ntu120
protocol: xset
trials: 40
seeds: 3
models:
  geomnet:
    k: {low: 0, high: 3}
    k_prime: {low: 0, high: 10}
    clusters: {low: 30, high: 300, step: 30}
    lr: {low: 1e-4, high: 3e-2, log: true}
    manifold_lr: {low: 1e-4, high: 1e-1, log: true}
    epochs: 100  # the paper trains for 600
  spdnet:
