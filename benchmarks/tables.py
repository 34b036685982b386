"""`python -m benchmarks.tables [NAME ...]`: run benchmarks, and write their tables into the docs.

A line `<!-- measured: benchmarks.MODULE ARGUMENTS -->` stands above each table. Where several name
one command, they take its tables in order. Given names, only the commands that hold one are run.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
MEASURED = re.compile(r"^(<!-- measured: (.+) -->\n)((?:\|.*\n)*)", re.MULTILINE)


def commands(pages):
    """Return the command of each marker, in order."""
    return [match[2] for page in pages for match in MEASURED.finditer(page.read_text("utf-8"))]


def write(pages, command, output):
    """Put the tables of a command's output under its markers."""
    tables, wanted = TABLE.findall(output), commands(pages).count(command)
    if len(tables) != wanted:
        sys.exit(f"{command} printed {len(tables)} tables, and the docs have {wanted}:\n{output}")

    def replaced(match):
        return match[1] + (tables.pop(0) if match[2] == command else match[3])

    for page in pages:
        page.write_text(MEASURED.sub(replaced, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    pages = sorted(ROOT.glob("docs/**/*.md"))
    for command in dict.fromkeys(commands(pages)):
        if any(name in command for name in sys.argv[1:] or [command]):
            print(f"python -m {command}", flush=True)
            words = [sys.executable, "-m", *shlex.split(command)]
            output = subprocess.check_output(words, cwd=ROOT, encoding="utf-8")
            write(pages, command, output)
            print(output)
