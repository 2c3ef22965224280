# Table 2 of the GeomNet paper, on SBU: with and without the learned triangular map.
dataset: sbu
trials: 0
seeds: 3
models:
  geomnet:
  no-triangular-map: {from: geomnet, triangular_map: false}
