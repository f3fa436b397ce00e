"""Runs the built binaries, which LEVEE_BIN_DIR locates, on the built-in plant."""

import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from loopback import Mosquitto


@pytest.fixture(scope="session")
def bin_dir() -> Path:
    """The folder that holds `levee` and `levee-agent`."""
    return Path(os.environ["LEVEE_BIN_DIR"]).resolve()


@pytest.fixture(scope="session")
def levee(bin_dir: Path) -> Callable[..., str]:
    """Runs `levee` with the given arguments, expects success, and returns its standard output."""

    def run(*args: str | Path) -> str:
        done = subprocess.run([bin_dir / "levee", *args], capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def plant(levee: Callable[..., str], tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with `history.csv`, free of attacks, and the labelled `attacks.csv`."""
    folder = tmp_path_factory.mktemp("plant")
    levee("demo", "--data-only", folder)
    return folder


@pytest.fixture
def broker(tmp_path: Path) -> Iterator[Mosquitto]:
    with Mosquitto(tmp_path) as broker:
        yield broker
