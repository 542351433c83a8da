"""Draws with Matplotlib. It is imported only when a plot is asked for.

Three modules draw whole plots:

fits          Points with their fitted line or curve, and its band.
residuals     Residuals, and the four diagnostic plots.
coefficients  The coefficients of windows over time, and those of several models side by side.

They share the rest:

style         The caller's choices of colours, markers and lines.
axes          Converts values to coordinates, and labels the axes.
points        Draws points as markers or as a density.
equation      Describes a fit for a plot, and writes its label.
legend        Finds room for the legend.
"""

from ..._base.extras import require

require("matplotlib", "plotting", "plot")
