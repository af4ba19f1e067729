"""One self-contained HTML page from a template that extends `templates/page.html`."""

from functools import cache
from importlib import metadata

import jinja2

from samevoice.formats.output import PathLike, replacing
from samevoice.reports.figures import figure


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samevoice.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": metadata.version("samevoice"), "figure": figure}
    environment.filters["thousands"] = "{:,}".format
    return environment


def write_page(path: PathLike, template: str, *, title: str, **content: object) -> None:
    """Fill `template`, a file in `templates/`, with `content`. All text is escaped."""
    page = _templates().get_template(template).render(title=title, **content)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
