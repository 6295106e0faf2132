"""Makes docs/finding.svg, the README's picture: python -m scripts.readme_picture

It puts PyPI's CUDA torchvision beside the CPU torch, from the environments of `make test-real`, and
records the import and the check on a terminal. Only the check's time is left out.
"""

import io
import os
import re
import shutil
import sys
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from tests.support.command import on_terminal
from tests.support.environments import environment, site_packages

PICTURE = Path(__file__).parents[1] / "docs/finding.svg"
# The picture shows this name, so it is short and the same on every machine.
FOLDER = Path("/tmp/app")
COLUMNS = 80
SESSION = ("venv/bin/python -c 'import torchvision' 2>&1 | tail -1", "gpuprobe check venv --quiet")


def make_venv(venv: Path) -> None:
    cpu, cuda = environment("torch-cpu"), site_packages(environment("torch-cuda"))
    shutil.copytree(cpu, venv, symlinks=True)
    for each in (*cuda.glob("torchvision*"), *cuda.glob("pillow*"), cuda / "PIL"):
        shutil.copytree(each, site_packages(venv) / each.name, symlinks=True)


def record(command: str) -> Text:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = ["sh", "-c", f"cd {FOLDER} && {command}"]
    seen = on_terminal(shell, "stdout", COLUMNS, PATH=path).replace("\r\n", "\n")
    seen = re.sub(r", [\d.]+ s$", "", seen)  # The time differs from run to run.
    return Text.assemble(("$ ", "dim"), (command, "bold"), "\n", Text.from_ansi(seen.rstrip()))


def draw(exchanges: list[Text]) -> str:
    console = Console(file=io.StringIO(), width=COLUMNS, record=True, force_terminal=True)
    for line in Text("\n\n").join(exchanges).split("\n", allow_blank=True):
        for folded in line.divide(range(COLUMNS, len(line), COLUMNS)):  # As a terminal does.
            console.print(folded, no_wrap=True)
    # GitHub loads no font from elsewhere.
    template = re.sub(r"\s*@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    template = template.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    picture = console.export_svg(title="", code_format=template, unique_id="finding")
    # rich refers to a clip path for the last line that it does not define.
    return re.sub(r' clip-path="url\(#finding-line-\d+\)"', "", picture)


def main() -> None:
    FOLDER.mkdir()  # Fails where the folder is someone else's.
    try:
        make_venv(FOLDER / "venv")
        exchanges = list(map(record, SESSION))
    finally:
        shutil.rmtree(FOLDER)
    if "error[flavour-mismatch]" not in exchanges[-1].plain:
        sys.exit(f"the finding is not there:\n{exchanges[-1].plain}")
    PICTURE.write_text(draw(exchanges))


if __name__ == "__main__":
    main()
