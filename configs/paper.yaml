# RePN as the paper has it: relatedness from classes alone, and its overlap measure for pair NMS.
_BASE_: sgg_res101_step.yaml
MODEL:
  REPN:
    GEOMETRY: False
    NMS_OVERLAP: paper
