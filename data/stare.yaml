# STARE: 20 photographs with the vessel labels of observer AH. It has no split, so all are for testing.
kind: vessels
label: STARE
folder: data/STARE
test:
  image: stare-images/{id}.ppm
  label: labels-ah/{id}.ah.ppm
help: >-
  Set `folders: {stare: DIR}` to the folder that holds stare-images/ and labels-ah/. Their files may
  stay compressed, as .ppm.gz.
