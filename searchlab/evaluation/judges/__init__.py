"""Models that grade the rankers' hits in place of people."""
