"""One task of a job array: it writes one time step, which is a thin slice of many chunks.

python task.py STORE STEP
"""

import sys

import numpy as np

import zarrjournal

location, step = sys.argv[1], int(sys.argv[2])
with zarrjournal.open(location, spool=True) as store:
    u = store.array("u")
    u[step] = np.random.default_rng(step).random(u.shape[1:], dtype="float32")
