# Table 5 of the GeomNet paper, xsub.
dataset: ntu120
protocol: xsub
trials: 0
seeds: 3
models:
  st-lstm:
  st-gcn:
  as-gcn:
  lstm-irn:
  st-gcn-pam:
  spdnet:
  geomnet:
