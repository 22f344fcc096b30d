"""A Transformer block's kernels, whose matrix products are in integers, for x86 CPUs.

A CPU multiplies 16-bit integers twice as fast as floats, and 8-bit ones up to four times. Nothing
here needs calibration, no sum can overflow, and no row of a product depends on another.
"""
