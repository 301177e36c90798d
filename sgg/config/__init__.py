"""The config keys, their defaults, and loading. Only reading a file needs Detectron2."""

from sgg.config.keys import add_config_keys
from sgg.config.loading import CfgNode, as_config, find_config, flatten, load_config

__all__ = ["CfgNode", "add_config_keys", "as_config", "find_config", "flatten", "load_config"]
