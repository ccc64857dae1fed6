"""What a batch script calls around its command: `begin`, `port`, `broken`, and `end STATUS [STATE REASON]`.

This may run in a container, where Slurm's commands are missing, so the script makes those calls.
"""

import os
import select
import socket
import subprocess
import sys
from datetime import UTC, datetime

from czlm_slurm.attempts import MOST_EXCLUSIONS, NO_SPARES, REQUEUE, Attempt, History, Outcome, Task, judge
from czlm_slurm.jobs import Submission

RESTARTED = "Slurm restarted it, as it does after preemption or a lost node"
STATUSES: dict[Outcome, int] = {"done": 0, "requeued": REQUEUE, "failed": 1, "interrupted": 1}


def begin(task: Task) -> int:
    """Record a new attempt, unless Slurm has itself restarted the job too often."""
    job_id = int(os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ["SLURM_JOB_ID"])
    history = task.history()
    if history is None or history.id != job_id:
        history = History(id=job_id, attempts=[])
    elif history.attempts[-1].outcome not in ("requeued", "failed"):
        outcome = _close(task, history, "requeued", RESTARTED)
        if outcome == "failed":
            return STATUSES[outcome]
    for file in task.note_files():
        file.unlink()
    history.attempts.append(Attempt(started=_now(), nodes=os.environ.get("SLURM_JOB_NODELIST", "")))
    history.write(task.file("json"))
    print(f"== attempt {len(history.attempts)} of job {job_id} on {history.attempts[-1].nodes}, {_now()}")
    return 0


def end(task: Task, status: int, state: str = "", reason: str = "") -> int:
    history = History.read(task.file("json"))
    history.attempts[-1].ended = _now()
    outcome, cause = judge(status, task.notes(), state, reason)
    if outcome == "requeued" and (nodes := task.broken_nodes()):
        history.attempts[-1].broken_nodes = nodes
        outcome, cause = _excluding(history, cause)
    return STATUSES[_close(task, history, outcome, cause)]


def _excluding(history: History, cause: str) -> tuple[Outcome, str]:
    """Whether other nodes are worth a try."""
    faulty = [", ".join(attempt.broken_nodes) for attempt in history.attempts if attempt.broken_nodes]
    if NO_SPARES in os.environ:
        return "failed", f"{cause} (the partition has too few nodes without {', '.join(faulty)})"
    if len(faulty) > MOST_EXCLUSIONS:
        return "failed", f"{cause} (so many broken nodes point to the installation: {', '.join(faulty)})"
    return "requeued", f"{cause} (the job now excludes {faulty[-1]})"


def _close(task: Task, history: History, outcome: Outcome, cause: str) -> Outcome:
    """Store the last attempt's outcome, after holding a requeue to its bound."""
    last = history.attempts[-1]
    if outcome == "requeued":
        submission = Submission.load(task.submission)
        last.progress = _measure(next(job.progress for job in submission.jobs if job.name == task.job))
        if history.stalled > submission.max_requeues:
            outcome, cause = "failed", f"{cause} (no progress, and max_requeues is {submission.max_requeues})"
    last.outcome, last.cause = outcome, cause
    history.write(task.file("json"))
    print(f"== {outcome}" + (f": {cause}" if cause else ""))
    return outcome


def _measure(command: tuple[str, ...]) -> int:
    if not command:
        return 0
    try:
        return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"== progress could not be measured, so there is none: {error}")
        return 0


def port() -> int:
    """Print a free port, and keep it from other jobs until the script closes this process's output."""
    with socket.socket() as reservation:
        reservation.bind(("", 0))
        # The kernel hands a bound port to nobody else. This option lets rank 0 bind it too, and listen.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        print(reservation.getsockname()[1], flush=True)
        closed = select.poll()
        closed.register(sys.stdout, select.POLLERR)
        closed.poll()
    return 0


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["begin"]:
            sys.exit(begin(Task.current()))
        case ["port"]:
            sys.exit(port())
        case ["broken"]:
            print(",".join(Task.current().broken_nodes()))
            sys.exit(0)
        case ["end", status, *seen]:
            sys.exit(end(Task.current(), int(status), *seen[:2]))
    sys.exit(__doc__)
