"""The package that users install, built and tried outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from support.commands import MOVIE, MOVIE_CARD, ROOT, printed_json, stretto

pytestmark = pytest.mark.xdist_group("wheel")

OFFLINE = ("--no-deps", "--no-index", "--disable-pip-version-check")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", *OFFLINE, "--no-build-isolation", "--wheel-dir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built


def test_it_holds_every_file_of_every_package_and_no_other(wheel):
    packages = [each.parent for each in ROOT.glob("*/stretto*/__init__.py")]
    expected = {
        str(file.relative_to(package.parent))
        for package in packages
        for file in package.rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as opened:
        held = {name for name in opened.namelist() if ".dist-info/" not in name}
    assert held == expected
    assert {name.rpartition(".")[2] for name in held} >= {"html", "css", "js", "lua", "proto"}
    assert {f"{package.name}/py.typed" for package in packages} <= held


def test_it_runs_a_workflow_outside_the_checkout(wheel, tmp_path):
    fresh = tmp_path / "venv"
    venv.create(fresh, symlinks=True)
    pip("--python", fresh / "bin/python", "install", *OFFLINE, wheel)
    # Dependencies are borrowed, to need no network. Python does not follow the .pth files of a
    # folder that is added this way, so the checkout stays out of reach.
    [packages] = fresh.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": ""}}
    listing = stretto("-c", "import sys; print(*sys.path)", program=fresh / "bin/python", **outside)
    assert str(ROOT / "workers") not in listing.stdout.split()
    arguments = ("run", *MOVIE, "--input", '{"movieId": 7}')
    assert printed_json(*arguments, program=fresh / "bin/stretto", **outside) == MOVIE_CARD
