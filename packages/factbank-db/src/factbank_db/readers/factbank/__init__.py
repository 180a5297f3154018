"""FactBank 1.0 (LDC2009T23), from the Linguistic Data Consortium.

The format is known from public readers, not from the release. So no row stops an import: each
odd one becomes a note that says what was done with it.
"""

from factbank_db.readers.factbank.release import read

__all__ = ["read"]
