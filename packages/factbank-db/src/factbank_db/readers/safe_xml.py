"""XML from anywhere: no entity is expanded, and nothing outside the file is read."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fact_eval import FactError

MAX_DOCUMENT_BYTES = 64 * 2**20


def read_xml(path: Path) -> Element:
    """The root of the XML file at `path`."""
    check_size(path)
    try:
        root: Element = fromstring(path.read_bytes())
    except DefusedXmlException:
        raise FactError(f"{path} declares XML entities; remove its DOCTYPE") from None
    except (ParseError, LookupError, ValueError) as error:
        raise FactError(f"{path} is not well-formed XML ({error}); mend it there") from None
    return root


def check_size(path: Path) -> None:
    """Refuse a document that is too large to be read whole."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FactError(
            f"{path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; use one file a document"
        )
