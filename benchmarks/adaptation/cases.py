"""How the benchmarks print their tables."""


def print_table(heads, rows):
    """Print Markdown, with numbers to three digits."""
    for row in (heads, ["---"] * len(heads), *rows):
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")
    print(flush=True)
