"""`./run` and the pinned versions, with a stand-in for the installer."""

import ctypes
import os
import re
import runpy
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
import yaml
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


class Cluster:
    """Machines that share one environment. `builds` has the CUDA version of each solve."""

    def __init__(self, monkeypatch, folder):
        self.monkeypatch, self.builds, self.broken = monkeypatch, [], None
        monkeypatch.setenv("SGG_ENVIRONMENT", str(folder))
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0))
        monkeypatch.setattr(os, "execvpe", lambda *_: None)
        rattler = SimpleNamespace(
            VirtualPackageOverrides=SimpleNamespace(from_env=SimpleNamespace),
            Override=SimpleNamespace(string=str),
            VirtualPackage=SimpleNamespace(detect=lambda overrides: overrides.cuda),
            solve=self.solve,
            install=self.install,
        )
        monkeypatch.setitem(sys.modules, "rattler", rattler)

    async def solve(self, channels, packages, virtual_packages):
        if self.broken == "solve":
            raise OSError("no network")
        asked = [package.split()[0] for package in packages if package.endswith("cuda*")]
        assert asked == ["pytorch", "torchvision", "detectron2"] * bool(virtual_packages)
        self.builds.append(virtual_packages)

    async def install(self, *_, **__):
        if self.broken == "install":
            raise OSError("disk full")

    def run(self, driver=0, override=None):
        def library(name):
            if not driver:
                raise OSError(name)
            return SimpleNamespace(cuDriverGetVersion=lambda to: to.__setitem__(0, driver))

        with self.monkeypatch.context() as patch:
            patch.setattr(ctypes, "CDLL", library)
            patch.delenv("CONDA_OVERRIDE_CUDA", raising=False)
            if override is not None:
                patch.setenv("CONDA_OVERRIDE_CUDA", override)
            return runpy.run_path(str(ROOT / "run"))["main"](["true"])


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    return Cluster(monkeypatch, tmp_path / "environment")


@pytest.mark.parametrize(
    ("machines", "builds"),
    [
        ([{}, {}], [""]),
        ([{}, {"driver": 12040}, {}, {"driver": 12040}], ["", "12.4"]),
        ([{"override": "12.9"}, {}, {"driver": 12020}, {"driver": 13000}], ["12.9"]),
        ([{}, {"override": "13.0"}, {"driver": 12080}], ["", "13.0", "12.8"]),
        ([{"driver": 12040, "override": ""}], [""]),
    ],
)
def test_login_nodes_and_gpu_nodes_get_an_environment_that_fits(cluster, machines, builds):
    assert not any(cluster.run(**machine) for machine in machines)
    assert cluster.builds == builds


def test_a_gpu_node_without_a_network_stops_with_the_remedy(cluster, capsys):
    cluster.run()
    cluster.broken = "solve"
    assert cluster.run(driver=12040) == 1
    assert "CONDA_OVERRIDE_CUDA=12.4 ./run true" in capsys.readouterr().err
    assert not cluster.run() and cluster.builds == [""]  # the login node's is unharmed
    assert cluster.run(override="cuda12") == 1 and "such as 12.4" in capsys.readouterr().err


def test_a_build_that_broke_off_is_done_again_for_the_same_driver(cluster):
    cluster.run()
    cluster.broken = "install"
    assert cluster.run(driver=12040) == 1
    cluster.broken = None
    assert not cluster.run() and cluster.builds == ["", "12.4", "12.4"]


def test_every_dependency_is_pinned_inside_its_range():
    conda = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"][:-1]
    pins = {}
    for line in conda + (ROOT / "constraints.txt").read_text().splitlines():
        if pin := re.fullmatch(r"(?:py(?=torch))?([\w.-]+?)(?:-base)?==?(.+)", line):
            pins[canonicalize_name(pin[1])] = pin[2]
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    lines = (ROOT / "requirements.txt").read_text().splitlines() + sum(extras.values(), [])
    for needed in (Requirement(line) for line in lines if not line.startswith("#")):
        assert pins[canonicalize_name(needed.name)] in needed.specifier
