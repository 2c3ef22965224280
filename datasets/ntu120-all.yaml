# Collected and labelled by Liu et al. (TPAMI 2020), ROSE Lab.
title: NTU RGB+D 120, all classes
format: ntu
skeleton: ntu
recipe: ntu

actions: [
  1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
  28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51,
  52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75,
  76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97, 98, 99,
  100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118,
  119, 120,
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
  put on headphones, take off headphones, shoot at basket, bounce ball, tennis bat swing,
  juggle table tennis ball, hush, flick hair, thumb up, thumb down, OK sign, victory sign,
  staple book, count money, cut nails, cut paper, snap fingers, open bottle, sniff, squat down,
  toss coin, fold paper, ball up paper, play magic cube, apply cream on face, apply cream on hand,
  put on bag, take off bag, put object into bag, take object out of bag, open box,
  move heavy objects, shake fist, throw up cap, hands up, cross arms, arm circles, arm swings,
  run on the spot, butt kicks, cross toe touch, side kick, yawn, stretch, blow nose,
  hit with object, wield knife, knock over, grab stuff, shoot with gun, step on foot, high-five,
  cheers and drink, carry together, take photo, follow, whisper, exchange things, support with hand,
  rock-paper-scissors,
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
    official_sizes: [63026, 50919]
  xset:
    by: setup
    train: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32]
    validation: [4, 12, 20, 28]
    bootstrap: performer
    official_sizes: [54468, 59477]
