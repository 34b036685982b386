"""Fills the docs' tables of settings from their declarations. `make docs` runs this."""

import re
from importlib import import_module
from pathlib import Path

from ct_adapt.settings import Declaration, declarations

# <!-- settings: module.Class --> lists all its settings; with "own" after it, not inherited ones.
TABLE = re.compile(r"(<!-- settings: ([\w.]+)\.(\w+)( own)? -->\n).*?(<!-- end -->)", re.DOTALL)


def _row(setting: Declaration) -> str:
    default = list(setting.default) if isinstance(setting.default, tuple) else setting.default
    shown = str(default).lower() if isinstance(default, bool) else str(default).replace("'", "")
    cells = [
        f"`{setting.name}`",
        "" if default in (None, "", []) else f"`{shown}`",
        setting.unit,
        setting.allowed,
        setting.description + " Live." * setting.live,
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _table(match: re.Match[str]) -> str:
    start, module, name, own, end = match.groups()
    group = getattr(import_module(module), name)
    settings = [
        s for s in declarations(group).values() if not own or s.name in group.__annotations__
    ]
    head = "| Setting | Default | Unit | Range | Meaning |\n|---|---|---|---|---|\n"
    return start + head + "".join(map(_row, settings)) + end


def filled(page: Path) -> str:
    """Return the page's text with each table up to date."""
    return TABLE.sub(_table, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("**/*.md"):
        page.write_text(filled(page), encoding="utf-8")
