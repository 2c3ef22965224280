# The clips that `geombench demo` makes up. A score on them says nothing about real data.
title: Demo, generated clips
format: ntu
skeleton: ntu
recipe: ntu
generated: true

actions: [50, 51, 52, 54, 55, 56, 58, 59]
classes: [punch or slap, kick, push, point finger, hug, give object, shake hands, walk towards]

protocols:
  xsub:
    by: performer
    test: [3, 6, 9, 12]
    validation: [2, 8]
  3fold:
    by: performer
    folds: 3
