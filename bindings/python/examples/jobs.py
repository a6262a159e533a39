"""From the photon files that are named on the command line to a Dragonfly project for 3D.

To get some: emc2d simulate example --beamtime --runs 3
"""

import sys

import numpy as np

import emc2d

files = sys.argv[1:]

print(emc2d.inspect(files))
result = emc2d.run(files, output="result.h5", progress=True)
emc2d.report(result, output="result.html")

detailed = np.flatnonzero(result.array("class_resolution") > 0)  # not the round droplets
second = emc2d.run(from_=result, keep=detailed, output="second.h5")
print(emc2d.compare(result, second))

table = emc2d.select(second, where="model_error<0.2", column="photons")
emc2d.select(second, where="model_error<0.2", format="dragonfly", output="project")

print(f"{len(table['frame'])} frames, with {table['photons'].mean():.0f} photons each")
