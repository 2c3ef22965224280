# Table 2 of the GeomNet paper, on SBU: with and without the learned triangular map.
dataset: sbu
trials: 0
seeds: 3
models:
  geomnet:
  no-triangular-map: {from: geomnet, triangular_map: false}
  # At the paper's rate the map hardly moves in 24 epochs, so the same again with it free to.
  fast: {from: geomnet, manifold_lr: 0.1}
  fast-no-triangular-map: {from: fast, triangular_map: false}
