"""The style, layout and default plots of figures. This package works on data frames and arrays only."""
