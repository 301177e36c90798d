# What pip cannot supply. `./run` builds this; so does `conda env create -f environment.yml`.
# The Python packages are listed in requirements.txt (the core) and pyproject.toml (extras).
name: graph-rcnn-sgg
channels:
  - conda-forge
dependencies:
  - python=3.12
  - detectron2=0.6
  - torchvision
  - graphviz
  - pip
  - pip:
      - -e .[timm,predict,correspondence,dev]
