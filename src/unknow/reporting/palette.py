"""The colours of plot series."""

# Okabe and Ito's palette, which colour-blind readers can tell apart.
SERIES_COLORS = ("#e69f00", "#0072b2", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b5a900")
BASELINE_COLOR = "#8a939b"
