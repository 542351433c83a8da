"""The compiled core: accumulate, merge and solve, with the GIL released.

One module, so that its parts inline into each other. They are included from the bottom up.
"""

include "paths.pxi"
include "double_double.pxi"
include "moments.pxi"
include "columns.pxi"
include "rows.pxi"
include "block.pxi"
include "solve.pxi"
include "fields.pxi"
include "jobs.pxi"
include "one_fit.pxi"
include "results.pxi"
include "grid.pxi"
include "tiles.pxi"
include "axis.pxi"
include "rolling.pxi"
include "keys.pxi"
include "groups.pxi"
include "revisit.pxi"
