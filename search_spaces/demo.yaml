# The sweep of `geombench demo`, on generated clips.
dataset: demo
protocol: xsub
trials: 4
seeds: 3
models:
  geomnet:
    frames: 24
    epochs: 20
    batch_size: 16
    k: [0, 1, 2]
    clusters: {low: 20, high: 60, step: 20}
  spdnet:
    frames: 24
    epochs: 20
    batch_size: 16
