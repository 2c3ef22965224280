# GeomNet and SPDNet on the 11 mutual classes of NTU RGB+D 60, cross-subject.
dataset: ntu60
protocol: xsub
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
