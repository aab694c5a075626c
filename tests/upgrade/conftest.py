import io
import subprocess
import tarfile

import pytest

from scripts.processes import ROOT
from tests.servers import program

RELEASE = "0d6d6dc"


@pytest.fixture(scope="package")
def released_code(tmp_path_factory):
    """A folder that holds the package as it was released."""
    command = [program("git"), "archive", RELEASE, "ratelimit_app"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"The history lacks the release: {archive.stderr.decode()}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
