"""czlm as users get it: in an empty environment, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed_files(home):
    return sorted(run("env/bin/pip", "show", "--files", "czlm", cwd=home).partition("Files:")[2].split())


@pytest.mark.timeout(1800)
def test_a_wheel_and_a_git_url_run_the_demo_and_write_sbatch_scripts(tmp_path):
    pip = "env/bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt"
    submit = "env/bin/czlm", "submit", "demo", "--cluster=karolina", "cluster.account=A", "--dry-run"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=tmp_path)
    run(*pip, *tmp_path.glob("czlm-*.whl"), cwd=tmp_path)
    assert "Model: demo/release/model" in run("env/bin/czlm", "run", "demo", "--out=demo", cwd=tmp_path)
    run(*submit, "--out=wheel", cwd=tmp_path)
    assert "--partition=qgpu" in (tmp_path / "wheel/jobs/001/pretrain.sbatch").read_text()

    from_wheel = installed_files(tmp_path)
    run(*pip, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert installed_files(tmp_path) == from_wheel, "commit new files first"
    output = run("env/bin/czlm", "run", "demo", "--out=demo", "--restart=release", cwd=tmp_path)
    assert "Model: demo/release/model" in output
    run(*submit, "--out=git", cwd=tmp_path)
    assert (tmp_path / "git/jobs/001/submit.sh").is_file()
