"""The model of where a trial will end, which the `auto` sampler and scheduler share.

`table` reads the learning curves, `process` is the Gaussian process over parameters and steps, and `forecasts`
joins the two. `lengths` and `plateau` deal with trials of different lengths, and with trials that learn nothing.
"""
