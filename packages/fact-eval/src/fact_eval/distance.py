"""The edit distance between two strings.

editdistance publishes no wheels for Python 3.13 or later, so rapidfuzz takes over from there.
"""

import sys

if sys.version_info >= (3, 13):
    from rapidfuzz.distance.Levenshtein import distance as _levenshtein
else:
    from editdistance import eval as _levenshtein


def edit_distance(first: str, second: str) -> int:
    """Return how many characters must be added, removed or replaced to turn one into the other."""
    return int(_levenshtein(first, second))
