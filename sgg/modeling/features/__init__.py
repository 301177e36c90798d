"""The first features of objects and pairs: labels, geometry and pixels."""
