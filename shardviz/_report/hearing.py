"""Whether a program was built for other devices than a report is for, because its code asked what they are."""

from collections.abc import Iterable
from typing import Any

import jax

from .._compile.cluster import Cluster
from .._compile.hardware import Hardware, recognised
from .._model import Program
from .._model.source import place_label
from .._words import listed
from .._xla import disguise, questions
from .._xla.questions import Question


def disguise_for(hardware: Hardware | None) -> Cluster | None:
    """What the devices should answer as while a program is traced for this hardware. Only CPUs can be disguised."""
    if hardware is None or jax.default_backend() != "cpu":
        return None
    return Cluster.simulated(hardware, jax.device_count())


def simulated_cluster() -> Cluster | None:
    """What `simulate_devices` has made the CPU devices stand for."""
    return disguise.simulated if isinstance(disguise.simulated, Cluster) else None


def asked_in(program: Program, heard: Any) -> list[Question]:
    """The questions of the program's own trace, in which the devices answered as `heard`."""
    stacks = {id(op.stack): op.stack for op in program.ops}.values()
    lines = ((frame.file, frame.line) for stack in stacks for frame in stack.frames)
    asked = questions.in_traces_of(lines)
    # A line that was not asked again has kept an earlier answer, as under `functools.cache`.
    again = {(question.source, question.about) for question in asked if question.heard == heard}
    return [q._replace(heard=heard) if (q.source, q.about) in again else q for q in asked]


def misheard(asked: Iterable[Question], hardware: Hardware | None) -> list[Question]:
    """The questions that this hardware, or with None the devices at hand, would have answered otherwise."""
    own = recognised(jax.devices()[0].device_kind)
    if hardware and own and hardware.name == own.name:
        hardware = None
    wanted = Cluster.simulated(hardware, jax.device_count()) if hardware else None
    return [q for q in asked if _answer(q.heard, q.about) != _answer(wanted, q.about)]


def _answer(cluster: Cluster | None, about: str) -> Any:
    """What the last device says. That one's place differs if any does."""
    device = jax.devices()[-1]
    answer = cluster.answers(device.id).get(about) if cluster else getattr(device, about, None)
    return answer() if callable(answer) else answer


def misheard_warnings(inside: list[Question], hardware: Hardware | None, can_trace: bool) -> list[str]:
    """Says which lines were told of other devices than these.

    Args:
        inside: The questions of the program's own trace.
        hardware: The report's.
        can_trace: Whether the function is at hand.
    """
    if hardware is None:
        asked = [q for q in inside if q.about == "platform" and jax.default_backend() == "cpu"]
        cure = 'Name your hardware, as in `sv.simulate_devices(8, hardware="h100")`.'
        return [_warning(asked, "an accelerator", cure)] if asked else []
    known = {question.source for question in inside}
    outside = (question for question in questions.outside_traces() if question.source not in known)
    restart = f'Start with `sv.simulate_devices(n, hardware="{hardware.name}")`, and build it again.'
    cures = (inside, restart if can_trace else "Explore the function itself."), (outside, restart)
    wrong = ((misheard(asked, hardware), cure) for asked, cure in cures)
    return [_warning(asked, hardware.name, cure) for asked, cure in wrong if asked]


def _warning(asked: list[Question], meant: str, cure: str) -> str:
    """Says that these lines were told of other devices than those that are meant."""
    lines = listed(place_label(q.source) for q in asked)
    told = asked[0].heard.hardware if asked[0].heard else f"the {jax.default_backend().upper()}"
    return (
        f"The code asked what its devices are, at {lines}, and was told of {told}. "
        f"If it went by that, this is not the program that {meant} would run. {cure}"
    )
