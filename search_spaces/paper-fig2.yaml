# Figure 2 of the GeomNet paper: k against k′, with one seed and a short schedule on small sets.
dataset: sbu
seeds: 1
models:
  fig2:
    model: geomnet
    frames: 32
    clusters: 60
    epochs: 12
    grid:
      k: [0, 1, 2]
      k_prime: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
