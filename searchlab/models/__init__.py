"""Plain torch modules, one family in each file. `architectures.py` is the table of them."""
