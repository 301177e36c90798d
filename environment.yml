# The tested environment. `./run` builds it; so does `conda env create -f environment.yml`.
# requirements.txt and pyproject.toml say what the package needs, as ranges. This file pins what
# comes from conda-forge, and constraints.txt pins what pip adds.
name: graph-rcnn-sgg
channels:
  - conda-forge
dependencies:
  - python=3.12
  - detectron2=0.6
  - pytorch=2.10.0
  - torchvision=0.25.0
  - graphviz=14.1.2
  - pip
  # Detectron2 brings these along.
  - contourpy=1.4.0
  - filelock=4.2.0
  - fvcore=0.1.5.post20221221
  - iopath=0.1.9
  - matplotlib-base=3.11.2
  - numpy=2.5.4
  - pillow=12.3.0
  - protobuf=6.33.5
  - pycocotools=2.0.11
  - pyyaml=6.0.3
  - setuptools=81.0.0
  - tensorboard=2.20.0
  - tqdm=4.70.1
  - yacs=0.1.8
  - pip:
      - -c constraints.txt
      - -e .[timm,predict,correspondence,dev]
