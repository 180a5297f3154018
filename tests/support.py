"""Places and markers that every test folder shares."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
INVENTED_FACTBANK = ROOT / "tests" / "data" / "factbank-invented"

#: The public corpora, which cannot be committed, if they lie beside the checkout.
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public corpora are absent")
