"""A k-d tree with vector leaves, and the searches of DBSCAN and of hierarchies on it.

Distances here are the sums of src/common/metric.pxd. Points are numbered by their place in the
tree; `rows` maps places back to the data.
"""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, nextafter, nextafterf, sqrt
from libc.stdint cimport int64_t, uint64_t
from libcpp.algorithm cimport lower_bound, nth_element
from libcpp.atomic cimport atomic, memory_order_relaxed
from libcpp.vector cimport vector

from metric cimport *
from simd cimport *
from tiles cimport *

import numpy as np

include "tree.pxi"
include "forest.pxi"
include "packets.pxi"
include "nearest.pxi"
include "density.pxi"
include "graph.pxi"
include "spanning.pxi"
include "chain.pxi"
include "matrix.pxi"
include "tree_chains.pxi"
include "members.pxi"
include "ward.pxi"
include "dendrogram.pxi"
