# Every model on SBU, each with the same search budget.
dataset: sbu
trials: 20
seeds: 3
models:
  geomnet:
  spdnet:
  grnet:
  lienet:
  lie-svm:
  st-gcn:
  st-gcn-pam:
  as-gcn:
  ctr-gcn:
  2p-gcn:
  st-lstm:
  lstm-irn:
  hbrnn:
  deep-lstm:
  part-aware-lstm:
  cooccurrence-lstm:
