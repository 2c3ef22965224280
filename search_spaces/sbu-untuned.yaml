# Every model on SBU at its default recipe, with no search.
dataset: sbu
trials: 0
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
