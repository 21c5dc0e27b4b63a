# FIVES: 800 photographs with vessel labels, in the official split. Each part counts from 1.
kind: vessels
label: FIVES
folder: data/FIVES
train:
  image: train/Original/{id}.png
  label: train/Ground truth/{id}.png
test:
  image: test/Original/{id}.png
  label: test/Ground truth/{id}.png
help: >-
  Set `folders: {fives: DIR}` to the folder that holds train/ and test/, each with Original/ and
  Ground truth/.
