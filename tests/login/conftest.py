import json
from collections.abc import Iterator

import pytest

from servers import run_jupyter

NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    "cells": [],
}


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """The port of a JupyterLab that has the notebook `empty.ipynb`."""
    home = tmp_path_factory.mktemp("jupyter")
    (home / "empty.ipynb").write_text(json.dumps(NOTEBOOK))
    with run_jupyter(home) as port:
        yield port
