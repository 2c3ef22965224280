# Table 1 of the GeomNet paper, on SBU: with and without parallel transport.
dataset: sbu
trials: 0
seeds: 3
models:
  geomnet:
  no-transport: {from: geomnet, transport: false}
