# CHASE_DB1: both eyes of 14 children, with vessel labels by Fraz et al. (IEEE TBME 2012).
# The split is by child: the first ten train, and the last four test.
kind: vessels
label: CHASE_DB1
folder: data/CHASE_DB1
patient: '^(\d+)'
train:
  image: Image_{id}.jpg
  label: Image_{id}_1stHO.png
  patients: ["01", "02", "03", "04", "05", "06", "07", "08", "09", "10"]
test:
  image: Image_{id}.jpg
  label: Image_{id}_1stHO.png
  patients: ["11", "12", "13", "14"]
help: >-
  Set `folders: {chase_db1: DIR}` to the folder that holds Image_01L.jpg and Image_01L_1stHO.png.
