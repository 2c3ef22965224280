# Collected and labelled by Shahroudy, Liu, Ng and Wang (CVPR 2016), ROSE Lab.
title: NTU RGB+D 60, all classes
format: ntu
skeleton: ntu
recipe: ntu

actions: [
  1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
  28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51,
  52, 53, 54, 55, 56, 57, 58, 59, 60,
]
classes: [
  drink water, eat meal, brush teeth, brush hair, drop, pick up, throw, sit down, stand up, clap,
  read, write, tear up paper, put on jacket, take off jacket, put on shoe, take off shoe,
  put on glasses, take off glasses, put on hat, take off hat, cheer up, wave hand, kick something,
  reach into pocket, hop, jump up, phone call, play with phone, type on keyboard,
  point to something, take selfie, check time, rub hands, nod or bow, shake head, wipe face, salute,
  put palms together, cross hands in front, sneeze or cough, stagger, fall down, headache,
  chest pain, back pain, neck pain, nausea, fan self, punch or slap, kick, push, pat on back,
  point finger, hug, give object, touch pocket, shake hands, walk towards, walk apart,
]

protocols:
  xsub:
    by: performer
    train: [1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38]
    validation: [2, 5, 9, 13, 14, 18, 27, 35]
    official_sizes: [40091, 16487]
  xview:
    by: camera
    train: [2, 3]
    group: performer  # three cameras film each performance
    validation: [2, 3, 5, 9, 11, 13, 14, 18, 21, 23, 27, 32, 35, 39]
    official_sizes: [37646, 18932]
