# DRIVE: photographs and vessel labels by Staal et al. (IEEE TMI 2004), in the official split.
kind: vessels
label: DRIVE
folder: data/DRIVE
train:
  image: training/images/{id}_training.tif
  label: training/1st_manual/{id}_manual1.gif
  mask: training/mask/{id}_training_mask.gif
test:
  image: test/images/{id}_test.tif
  label: test/1st_manual/{id}_manual1.gif
  mask: test/mask/{id}_test_mask.gif
help: >-
  Set `drive` to a folder that holds DRIVE's training/ and test/. It must be the original release:
  today's official download has no test labels (test/1st_manual/).
