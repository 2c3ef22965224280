# Collected and labelled by Liu et al. (TPAMI 2020), ROSE Lab.
title: NTU RGB+D 120, 26 mutual classes
format: ntu
skeleton: ntu
recipe: ntu

actions: [
  50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116,
  117, 118, 119, 120,
]
classes: [
  punch or slap, kick, push, pat on back, point finger, hug, give object, touch pocket, shake hands,
  walk towards, walk apart, hit with object, wield knife, knock over, grab stuff, shoot with gun,
  step on foot, high-five, cheers and drink, carry together, take photo, follow, whisper,
  exchange things, support with hand, rock-paper-scissors,
]

protocols:
  xsub:
    by: performer
    train: [
      1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50,
      52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94,
      95, 97, 98, 100, 103,
    ]
    validation: [2, 5, 9, 13, 14, 18, 27, 35, 47, 50, 55, 70, 81, 84, 92, 97]
    official_sizes: [13072, 11660]
  xset:
    by: setup
    train: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
    validation: [4, 12, 20, 28]
    bootstrap: performer
    official_sizes: [11864, 12868]

published:
  - {model: geomnet, protocol: xsub, accuracy: 0.8649,
     source: &paper "Nguyen, GeomNet, ICCV 2021, Table 5"}
  - {model: geomnet, protocol: xset, accuracy: 0.8758, source: *paper}
  - {model: spdnet, protocol: xsub, accuracy: 0.6072, source: *paper}
  - {model: spdnet, protocol: xset, accuracy: 0.6208, source: *paper}
  - {model: st-lstm, protocol: xsub, accuracy: 0.63, source: *paper}
  - {model: st-lstm, protocol: xset, accuracy: 0.666, source: *paper}
  - {model: st-gcn, protocol: xsub, accuracy: 0.786, source: *paper}
  - {model: st-gcn, protocol: xset, accuracy: 0.7992, source: *paper}
  - {model: as-gcn, protocol: xsub, accuracy: 0.7783, source: *paper}
  - {model: as-gcn, protocol: xset, accuracy: 0.793, source: *paper}
  - {model: lstm-irn, protocol: xsub, accuracy: 0.777, source: *paper, epoch_chosen_on_test: true}
  - {model: lstm-irn, protocol: xset, accuracy: 0.796, source: *paper, epoch_chosen_on_test: true}
  - {model: st-gcn-pam, protocol: xsub, accuracy: 0.8328, source: *paper}
  - {model: 2p-gcn, protocol: xsub, accuracy: 0.9368,
     source: &2p-gcn "github.com/mgiant/2P-GCN", epoch_chosen_on_test: true}
  - {model: 2p-gcn, protocol: xset, accuracy: 0.9437, source: *2p-gcn, epoch_chosen_on_test: true}
  - {model: ista-net, protocol: xsub, accuracy: 0.906,
     source: &ista-net "SkateFormer's comparison table", epoch_chosen_on_test: true}
  - {model: ista-net, protocol: xset, accuracy: 0.917,
     source: *ista-net, epoch_chosen_on_test: true}
  - {model: skateformer, protocol: xsub, accuracy: 0.923,
     source: &skateformer "SkateFormer's project page", epoch_chosen_on_test: true}
  - {model: skateformer, protocol: xset, accuracy: 0.932,
     source: *skateformer, epoch_chosen_on_test: true}
