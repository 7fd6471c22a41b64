import json
import runpy
from pathlib import Path

NOTEBOOK = Path(__file__).parents[2] / "examples/matmul.ipynb"


def test_the_notebook_runs_and_every_kernel_in_it_trains(tmp_path):
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    # As a file, since Triton reads a function's source.
    (tmp_path / "cells.py").write_text("\n".join([*code[:-1], "result = " + code[-1]]))
    names = runpy.run_path(str(tmp_path / "cells.py"))
    accuracies = [row["test_accuracy"] for row in names["result"].rows if row["event"] == "run"]
    assert len(accuracies) == len(names["kernels"])
    assert 0.5 < max(accuracies) < min(accuracies) + 0.01
