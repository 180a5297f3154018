"""Scoring: join, normalize, count each sentence once, and derive every figure from the counts."""
