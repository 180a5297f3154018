"""Write tables of results that go into a paper without editing, in LaTeX or in Markdown.

`layout` describes such a table, and `latex` and `markdown` write it.
"""

from collections.abc import Sequence

from fact_eval.paper_tables.latex import latex_floats
from fact_eval.paper_tables.layout import PaperTable
from fact_eval.paper_tables.markdown import markdown_blocks

_WRITERS = {"latex": latex_floats, "markdown": markdown_blocks}


def write_paper_tables(tables: Sequence[PaperTable], style: str) -> str:
    """Return the tables one after another. The style is `latex` or `markdown`."""
    return "\n\n".join(_WRITERS[style](table) for table in tables)
