"""Holds the trainer in the middle of a save, so that a test strikes at a known point on any machine.

With this folder on PYTHONPATH, in the job's working directory and for its attempt A: rank R writes its
process id to pid-A-R. A save that is not yet renamed into place touches held-A, if hold-A exists, and waits
until that file is gone or the leader has been asked to stop.
"""

import os
import sys
import time
from pathlib import Path

ATTEMPT = os.environ.get("SLURM_RESTART_COUNT", "0")


def hold_save(event, arguments):
    if event == "os.rename" and Path(arguments[1]).name.startswith("step-"):
        while Path(f"hold-{ATTEMPT}").exists() and not sys.modules["czlm.stop"].requested():
            Path(f"held-{ATTEMPT}").touch()
            time.sleep(0.1)


if "SLURM_STEP_ID" in os.environ and "pretrain" in sys.orig_argv:
    Path(f"pid-{ATTEMPT}-{os.environ['SLURM_PROCID']}").write_text(str(os.getpid()))
    sys.addaudithook(hold_save)
