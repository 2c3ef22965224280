# Table 3 of the GeomNet paper: its SBU baselines, less two whose methods are not public.
dataset: sbu
trials: 0
seeds: 3
models: [lie-svm, st-lstm, hbrnn, cooccurrence-lstm, spdnet, geomnet]
