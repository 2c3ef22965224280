# One change at a time to a small GeomNet, to choose a design. Run it with --no-finals.
dataset: sbu
trials: 0
models:
  small: {model: geomnet, frames: 32, clusters: 60}
  average-flips: {from: small, average_flips: true}
  average-weights: {from: small, average_weights: 0.5}
  cosine: {from: small, schedule: cosine, warmup: 0.1}
  label-smoothing: {from: small, label_smoothing: 0.1}
  weight-decay: {from: small, weight_decay: 1e-2}
  turn-and-scale: {from: small, rotation: 0.2, scale: 0.1}
  crop: {from: small, crop: 0.2}
  first-frame: {from: small, centre: first-frame}
  16-frames: {from: small, frames: 16}
  cluster-ridge-low: {from: small, cluster_ridge: 1e-3}
  cluster-ridge-high: {from: small, cluster_ridge: 1e-1}
  tangent-ridge-high: {from: small, tangent_ridge: 3e-2}
  bones: {from: small, bones: 2}
  motion: {from: small, motion: 10}
  partner: {from: small, partner: 0.5}
  trunk: {from: small, partition: limbs-and-trunk}
  whole: {from: small, partition: whole}
  batch-norm: {from: small, batch_norm: true}

  # The changes that lowered validation loss, together.
  plus: {from: small, partition: limbs-and-trunk, average_flips: true, cluster_ridge: 3e-3}
  plus-tangent-ridge-low: {from: plus, tangent_ridge: 1e-4}
  plus-partner: {from: plus, partner: 0.25}
  plus-augmented: {from: plus, crop: 0.2, rotation: 0.2, scale: 0.1, average_weights: 0.3}

  # Other families, which may make other mistakes.
  st-gcn: {average_flips: true}
  2p-gcn: {average_flips: true}
  deep-lstm:
  plus-and-st-gcn: {fuse: {plus: 1, st-gcn: 2}}
  plus-and-2p-gcn: {fuse: {plus: 1, 2p-gcn: 2}}
  plus-and-deep-lstm: {fuse: {plus: 1, deep-lstm: 2}}
  all-four: {fuse: {plus: 1, st-gcn: 2, 2p-gcn: 2, deep-lstm: 2}}
