"""Photos, keypoints and 3D models, and the training quartets rendered from them."""
