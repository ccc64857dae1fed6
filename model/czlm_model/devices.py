"""The device to train on. A job that was given GPUs never falls back to the CPU."""

import logging
import os
import socket
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from czlm_core.errors import InputError

if TYPE_CHECKING:
    import torch

VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
NO_DEVICE = ("", "-1", "NoDevFiles")
NVIDIA_DRIVER, AMD_DRIVER = Path("/dev/nvidiactl"), Path("/dev/kfd")
INSTALL = "Install a build of torch for this GPU and driver; docs/install.md says how."

log = logging.getLogger(__name__)


class GpuFault(InputError):
    """A GPU cannot be used, and another node's may be sound."""

    def __init__(self, message: str, nodes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.nodes = tuple(nodes) or (node_name(),)


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def gpu_grant() -> str | None:
    """What says that this job was given GPUs, if anything does. It imports no torch."""
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0":
        return "Slurm gave this job GPUs"
    named = [name for name in VISIBLE_DEVICES if name in os.environ]
    return f"{named[0]} gives this job GPUs" if named and not _hidden_by() else None


def hide_gpus() -> None:
    """Keep this process on the CPU. Call it before torch looks for a device."""
    os.environ.update(dict.fromkeys(VISIBLE_DEVICES, "-1"), SLURM_GPUS_ON_NODE="0")


def check_grant() -> None:
    """Fail now, and not after the work that comes before the first use of the GPU."""
    if gpu_grant():
        import torch

        if not torch.cuda.is_available():  # Trying a kernel would leave a launcher holding GPU memory.
            best_device()


def best_device(index: int = 0) -> "torch.device":
    """The GPU of that number, once it has run a kernel; or the CPU, for a job that was given none."""
    import torch

    if not torch.cuda.is_available():
        if grant := gpu_grant():
            own = "" if grant.startswith("Slurm") else " To use the CPU, set that variable to nothing."
            kind = GpuFault if (torch.version.cuda or torch.version.hip) and not _hidden_by() else InputError
            raise kind(f"{grant}, but torch sees none. {_why_none()}{own}")
        if not _hidden_by() and (NVIDIA_DRIVER.exists() or AMD_DRIVER.exists()):
            _warn_once(f"This machine has a GPU that torch cannot use, so the CPU trains. {_why_none()}")
        return torch.device("cpu")
    if index >= torch.cuda.device_count():
        lost = torch.cuda.device_count() < int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
        raise (GpuFault if lost else InputError)(
            f"Local rank {index} has no GPU: this node shows {torch.cuda.device_count()}. "
            "Start one rank for each GPU, and under Slurm ask for them with --gpus-per-node."
        )
    device = torch.device("cuda", index)
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise GpuFault(f"GPU {index} cannot be used. {_why_not(index, error)}") from error
    return device


def _hidden_by() -> str | None:
    return next((name for name in VISIBLE_DEVICES if os.environ.get(name) in NO_DEVICE), None)


def _why_none() -> str:
    import torch

    build = f"torch {torch.__version__} is built for"
    if not (torch.version.cuda or torch.version.hip):
        return f"{build} CPUs only. {INSTALL}"
    if name := _hidden_by():
        return f"{name}={os.environ[name]} hides them. Unset it."
    if torch.version.cuda and AMD_DRIVER.exists() and not NVIDIA_DRIVER.exists():
        return f"{build} CUDA, and this machine has AMD GPUs. {INSTALL}"
    runtime = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return f"{build} {runtime}, and the driver does not serve it: {_first_sentence(error)} {INSTALL}"
    return f"{build} {runtime}, and the driver shows no device. Check the node and the container's flags."


def _why_not(index: int, error: RuntimeError) -> str:
    import torch

    if not any(sign in str(error) for sign in ("no kernel image", "invalid device function")):
        return f"{_first_sentence(error)} Check that it is sound, and that no other process fills it."
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, "
        f"only for {', '.join(torch.cuda.get_arch_list())}. {INSTALL}"
    )


def _first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0].rstrip(".") + "."


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
