# The experiments of Zhen et al. 2019: Tables 1 to 3, or Table 5 with `train_on`.
fps: 25
methods: [zhen2019, face4d]
evaluation:
  folds: 10
  draw: {"F[0-9]*": 35, "M[0-9]*": 25}
  cross_classes: [Happy, Disgust, Neutral]
  published: zhen2019
