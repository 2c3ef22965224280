# Table 4 of the GeomNet paper, with the xview columns of Tables 1 and 2.
dataset: ntu60
protocol: xview
trials: 0
seeds: 3
models:
  st-lstm:
  st-gcn:
  as-gcn:
  lstm-irn:
  spdnet:
  geomnet:
  no-transport: {from: geomnet, transport: false}
  no-triangular-map: {from: geomnet, triangular_map: false}
