"""Peak memory beyond the input and the result, for a result of 100 megapixels.

python benchmarks/memory.py PRIOR
"""

import resource
import sys
import time

import numpy as np
from skimage import data

import srr_core

image = np.tile(data.camera(), (10, 10))[:5000, :5000]
start = time.perf_counter()
result = srr_core.super_resolve(image, 2, prior=sys.argv[1])
taken = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
    1 if sys.platform == "darwin" else 1024
)
held = image.nbytes + result.image.nbytes + result.residual.nbytes
print(
    f"{sys.argv[1]}: {taken:.1f} s, {(peak - held) / 1e6:.0f} MB beyond input, image and residual"
)
