"""Starting a private Slurm, and waiting for what happens on it."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("cluster.sh")
AWKWARD = """Žluťoučký "kůň" 'a' $HOME `id` 100%j %% #x; *"""


@contextmanager
def private_cluster(proctrack):
    """Yield the path of a running cluster's slurm.conf."""
    path = os.environ["PATH"] + ":/usr/sbin"
    missing = [
        name for name in ("sbatch", "slurmctld", "slurmd", "munged") if not shutil.which(name, path=path)
    ]
    if missing:
        pytest.skip(f"{missing[0]} is missing: apt-get install slurmctld slurmd slurm-client munge")
    # A socket's path must be short, and munged wants every folder above its socket open to all.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        env = os.environ | {"SLURM_TEST_PORTS": free_ports(3), "SLURM_TEST_PROCTRACK": proctrack}
        subprocess.run(["bash", SCRIPT, "up", folder], env=env, check=True)
        try:
            yield f"{folder}/slurm.conf"
        finally:
            subprocess.run(["bash", SCRIPT, "down", folder], check=True)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return " ".join(str(each.getsockname()[1]) for each in sockets)


def slurm(*command):
    done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


def slurm_field(job_id, field):
    """What Slurm itself says of a job, as a check on what the job recorded."""
    return slurm("squeue", "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={field}:200")


def until(condition, what, seconds=800, every=0.2):
    """Wait for a true value and return it. The limit is only there to end a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(every)
    return value


def files_holding(folder, text):
    return [file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]
