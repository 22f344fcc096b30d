"""One trainer, and a table of the kinds of model that it trains."""
