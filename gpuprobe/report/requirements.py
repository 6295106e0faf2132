"""Requirements for people: in a terminal and in Markdown."""

from collections.abc import Iterator

from gpuprobe.model.requirements import Floor, OutsideLibrary, Requirements
from gpuprobe.report.escape import markdown
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.table import Cell, Table, markdown_table, name_cell, text_table

LABELS = {
    "architecture": "architecture",
    "cpu": "CPU level",
    "cpu_features": "CPU feature",
    "cpu_advised": "CPU level, advised",
    "page_size": "page size, at most",
    "glibc": "glibc",
    "glibc_without_python": "glibc, Python apart",
    "libstdcxx": "libstdc++",
    "cxxabi": "libstdc++ ABI",
    "cuda": "CUDA",
    "rocm": "ROCm",
    "driver": "driver",
}
"""Of the floors, by their fields in `Requirements`."""
_NO_CODE = "no native code: any host will do"


def as_text(needs: Requirements, style: Style = PLAIN) -> str:
    parts = [text_table(table, style) for table in _tables(needs)] or [_NO_CODE]
    remarks = [
        style.paragraph(text, f"{label}: ", lead_tone="dim", indent="  ")
        for label, text in _remarks(needs)
    ]
    if remarks:
        parts.append("\n".join(remarks))
    return "\n\n".join(parts) + "\n"


def as_markdown(needs: Requirements) -> str:
    parts = [markdown_table(table) for table in _tables(needs)] or [_NO_CODE]
    if remarks := [f"- {label}: {markdown(text)}" for label, text in _remarks(needs)]:
        parts.append("\n".join(remarks))
    return "\n\n".join(parts) + "\n"


def library_row(library: OutsideLibrary) -> tuple[Cell, ...]:
    use = "required" if library.required else "optional"
    return name_cell(library.name), Cell(use), name_cell(library.file)


def _tables(needs: Requirements) -> list[Table]:
    floors = [
        (Cell(what), Cell(floor.value, "bold"), name_cell(floor.file))
        for what, floor in _floors(needs)
        if floor
    ]
    architectures = [
        (Cell(" ".join(each.names), "bold"), Cell(each.package), name_cell(each.file))
        for each in needs.gpu_architectures
    ]
    tables = (
        Table(("needs", "at least", "set by"), floors),
        Table(("GPU architectures", "of", "set by"), architectures),
        Table(("outside library", "use", "needed by"), list(map(library_row, needs.libraries))),
    )
    return [table for table in tables if table.rows]


def _floors(needs: Requirements) -> Iterator[tuple[str, Floor | None]]:
    for field, label in LABELS.items():
        floors = needs.cpu_features if field == "cpu_features" else [getattr(needs, field)]
        yield from ((label, floor) for floor in floors)
    if needs.require_gpu:
        yield "GPU", Floor("one", "--require-gpu")


def _remarks(needs: Requirements) -> Iterator[tuple[str, str]]:
    yield from (("fails on any host", f"[{each.rule}] {each.message}") for each in needs.defects)
    yield from (("not checked", f"{each.what} ({each.why})") for each in needs.not_checked)
