import os
import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT


def test_the_wheel_holds_everything_and_trains_from_any_folder(tmp_path, tiny):
    source = tmp_path / "source"
    for folder in ("sgg", "configs"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("graph_rcnn_sgg-*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("sgg/")}
        wheel.extractall(tmp_path / "site")
    files = (path for path in ROOT.glob("sgg/**/*.*") if "__pycache__" not in path.parts)
    modules = {str(path.relative_to(ROOT)) for path in files}
    assert packed == modules | {f"sgg/configs/{path.name}" for path in ROOT.glob("configs/*.yaml")}
    assert "sgg = sgg.cli:main" in next(tmp_path.glob("site/*/entry_points.txt")).read_text()

    script = "import sgg.cli; print(sgg.__file__); raise SystemExit(sgg.cli.main())"
    run = subprocess.run(
        [sys.executable, "-c", script, *tiny, "SOLVER.MAX_ITER", "1"],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "output/demo/sg_grcnn/metrics_test.json").exists()
