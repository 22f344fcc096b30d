"""PDF, which holds no words but only glyphs and their places."""
