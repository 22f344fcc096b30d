"""The Ranker contract, its stages, and the parser of ranker specs."""
