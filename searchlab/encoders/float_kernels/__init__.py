"""A BERT in fp32 as one kernel, for x86 CPUs with AVX2.

A query has so few tokens that reading the weights from memory takes as long as multiplying by
them. General libraries do one after the other. These products do both at once.
"""
