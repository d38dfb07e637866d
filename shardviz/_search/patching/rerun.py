"""Runs the user's code again, perhaps edited, in a process of its own: as a dry run that changes no file."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._compile.hardware import Hardware
from ..._errors import ShardvizError
from ..._limits import RERUN_SECONDS
from ..._parse.signature import Signature
from ..._report.entry import Entry
from ..._xla.cleanup import folder_prefix
from ..trials import Clock
from .makings import SpecMaking

# Is set in the process of a rerun, where reading a patch must not start another.
INSIDE = "SHARDVIZ_RERUN"


@dataclass(frozen=True)
class Request:
    """What to run, and which of its programs is wanted."""

    entry: Entry
    name: str
    devices: int
    hardware: Hardware | None
    # The new text of each file or cell that is edited.
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Reached:
    """The wanted program as JAX lowered it, and what the script did on the way."""

    payload: bytes
    signature: Signature
    makings: list[SpecMaking]
    # The user's own source files and configs, in the order in which they were read.
    files: list[str]
    # The names by which that process knew its rules of custom partitioning.
    kernel_keys: list[bytes]
    # JAX's optimization level, where the script has set one.
    level: str | None


def rerun(request: Request, clock: Clock) -> Reached:
    """Raises if the script does not get to the program, or if the time runs out."""
    start = f"import sys; sys.path[:0] = {list(request.entry.path)!a}; from {__package__}.rerunning import main; main()"
    home = str(Path(__file__).parents[3])
    settings = {
        INSIDE: "1",
        "JAX_PLATFORMS": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    settings["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), home]))
    with tempfile.TemporaryDirectory(prefix=folder_prefix()) as folder:
        exchange, limit = Path(folder, "exchange"), Clock(RERUN_SECONDS)
        exchange.write_bytes(pickle.dumps(request))
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [sys.executable, "-P", "-c", start, str(exchange)]
        try:
            process = subprocess.Popen(
                command, cwd=request.entry.folder, env=os.environ | settings, **nothing
            )  # type: ignore[call-overload]
        except OSError as error:
            raise ShardvizError(f"It cannot be started: {error}.") from None
        try:
            while process.poll() is None:
                if not clock.left:
                    raise TimeoutError
                if not limit.left:
                    raise ShardvizError(f"It was stopped after {RERUN_SECONDS} s.")
                clock.stop.wait(0.02)
        finally:
            process.kill()
            process.wait()
        answer = pickle.loads(exchange.read_bytes())
    if not isinstance(answer, Reached):
        raise ShardvizError(answer if isinstance(answer, str) else "Its process ended without an answer.")
    return answer
