"""The trained runs that come with this package.

fact-train finds each one by its name in the entry-point group `fact.models`.
"""

from pathlib import Path

#: The English model. Its README.md says how it was trained, and how good it is.
EN = Path(__file__).parent / "en"
