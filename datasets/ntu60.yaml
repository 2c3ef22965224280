# Collected and labelled by Shahroudy, Liu, Ng and Wang (CVPR 2016), ROSE Lab.
title: NTU RGB+D 60, 11 mutual classes
format: ntu
skeleton: ntu
recipe: ntu

actions: [50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60]
classes: [
  punch or slap, kick, push, pat on back, point finger, hug, give object, touch pocket, shake hands,
  walk towards, walk apart,
]

protocols:
  xsub:
    by: performer
    train: [1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38]
    validation: [2, 5, 9, 13, 14, 18, 27, 35]
    official_sizes: [7319, 3028]
  xview:
    by: camera
    train: [2, 3]
    group: performer  # three cameras film each performance
    validation: [2, 3, 5, 9, 11, 13, 14, 18, 21, 23, 27, 32, 35, 39]
    official_sizes: [6889, 3458]

published:
  - {model: geomnet, protocol: xsub, accuracy: 0.9362,
     source: &paper "Nguyen, GeomNet, ICCV 2021, Table 4"}
  - {model: geomnet, protocol: xview, accuracy: 0.9632, source: *paper}
  - {model: spdnet, protocol: xsub, accuracy: 0.7485, source: *paper}
  - {model: spdnet, protocol: xview, accuracy: 0.7607, source: *paper}
  - {model: st-lstm, protocol: xsub, accuracy: 0.83, source: *paper}
  - {model: st-lstm, protocol: xview, accuracy: 0.873, source: *paper}
  - {model: st-gcn, protocol: xsub, accuracy: 0.8675, source: *paper}
  - {model: st-gcn, protocol: xview, accuracy: 0.9117, source: *paper}
  - {model: as-gcn, protocol: xsub, accuracy: 0.8708, source: *paper}
  - {model: as-gcn, protocol: xview, accuracy: 0.9204, source: *paper}
  - {model: lstm-irn, protocol: xsub, accuracy: 0.905, source: *paper, epoch_chosen_on_test: true}
  - {model: lstm-irn, protocol: xview, accuracy: 0.935, source: *paper, epoch_chosen_on_test: true}
  - {model: 2p-gcn, protocol: xsub, accuracy: 0.9706,
     source: &2p-gcn "github.com/mgiant/2P-GCN", epoch_chosen_on_test: true}
  - {model: 2p-gcn, protocol: xview, accuracy: 0.9899, source: *2p-gcn, epoch_chosen_on_test: true}
  - {model: skateformer, protocol: xsub, accuracy: 0.971,
     source: &skateformer "SkateFormer's project page", epoch_chosen_on_test: true}
  - {model: skateformer, protocol: xview, accuracy: 0.993,
     source: *skateformer, epoch_chosen_on_test: true}

  # Ablations
  - {model: geomnet, protocol: xsub, accuracy: 0.6218, params: {transport: false},
     source: "Nguyen, GeomNet, ICCV 2021, Table 1"}
  - {model: geomnet, protocol: xview, accuracy: 0.6683, params: {transport: false},
     source: "Nguyen, GeomNet, ICCV 2021, Table 1"}
  - {model: geomnet, protocol: xsub, accuracy: 0.9362, params: {transport: true},
     source: "Nguyen, GeomNet, ICCV 2021, Table 1"}
  - {model: geomnet, protocol: xview, accuracy: 0.9632, params: {transport: true},
     source: "Nguyen, GeomNet, ICCV 2021, Table 1"}
  - {model: geomnet, protocol: xsub, accuracy: 0.923, params: {triangular_map: false},
     source: "Nguyen, GeomNet, ICCV 2021, Table 2"}
  - {model: geomnet, protocol: xview, accuracy: 0.9505, params: {triangular_map: false},
     source: "Nguyen, GeomNet, ICCV 2021, Table 2"}
  - {model: geomnet, protocol: xsub, accuracy: 0.9362, params: {triangular_map: true},
     source: "Nguyen, GeomNet, ICCV 2021, Table 2"}
  - {model: geomnet, protocol: xview, accuracy: 0.9632, params: {triangular_map: true},
     source: "Nguyen, GeomNet, ICCV 2021, Table 2"}
