# Figure 3 of the GeomNet paper: SPDNet against the k of its Gaussian embedding.
dataset: sbu
seeds: 3
models:
  fig3:
    model: spdnet
    grid:
      k: [0, 1, 2, 5, 10]
