"""Parsing of the benchmarks' output."""


def parse_tables(markdown):
    """Return each table as {row name: {column name: value}}. A "-" cell becomes None."""
    tables = []
    for block in markdown.strip().split("\n\n"):
        header, _, *rows = ([cell.strip(" *") for cell in line.strip("|").split("|")] for line in block.splitlines())
        values = {name: [None if cell == "-" else float(cell) for cell in cells] for name, *cells in rows}
        tables.append({name: dict(zip(header[1:], row, strict=True)) for name, row in values.items()})
    return tables
