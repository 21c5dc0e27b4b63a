# EyeQ: quality labels by Fu et al. (MICCAI 2019) for photographs from EyePACS.
kind: photographs
label: EyeQ
folder: data/eyeq
tables: [Label_EyeQ_train.csv, Label_EyeQ_test.csv]
columns: {image: image, quality: quality, grade: DR_grade}
qualities: {0: good, 1: usable, 2: reject}
patient: '^(\d+)_'
help: >-
  Set `eyeq` to a folder that holds train/ and test/ from Kaggle's diabetic-retinopathy-detection
  competition, and the two Label_EyeQ_*.csv files from the repository HzFu/EyeQ.
