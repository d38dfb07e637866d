"""The module of a profile, alone or held against a report's program."""

from pathlib import Path

from .._analysis.analysis import Analysis
from .._compile.hardware import Hardware
from .._compile.stages import Stages
from .._errors import ShardvizError
from .._model import Program
from .._parse.hlo import read_hlo
from .._profile.pairing import Measurement, other_arguments
from .._profile.recording import RecordedProgram, Recording
from .._words import listed
from .modules import Choice, Listed, choose

_ONLY_A_PROFILE = (
    "A profile holds only the compiled program, so it has no passes, no propagated shardings and few findings. To get "
    "those, explore the function, the script or a dump folder, and use `report.with_profile`."
)


def _chosen(recording: Recording, module: Choice) -> RecordedProgram:
    """The program that was asked for, or the one that takes the most time."""
    candidates = [
        Listed(program.name, -position, False) for position, program in enumerate(recording.programs)
    ]
    return recording.programs[0 if module is None else choose(candidates, module).position]


def profiled_program(recording: Recording, module: Choice) -> Program:
    """One of a profile's programs, as it was compiled."""
    chosen = _chosen(recording, module)
    program = read_hlo(recording.hlo(chosen))
    names = [each.name for each in recording.programs]
    warnings = [*program.warnings, *recording.warnings, *recording.others(chosen) * (module is None)]
    return program.replaced(modules=names * (len(names) > 1), warnings=warnings, partitioned=True)


def open_profile(path: Path, module: Choice, simulated: Hardware | None) -> Measurement:
    """A profile by itself, on the hardware that it ran on. The simulated one stands for a chip that has no preset."""
    recording = Recording(path)
    program = profiled_program(recording, module)
    hardware = hardware_for(recording, simulated)
    analysis = Analysis(Stages(program, hardware=hardware, missing=[_ONLY_A_PROFILE]))
    return Measurement(recording.profile(_chosen(recording, module), program), analysis, analysis)


def hardware_for(recording: Recording, named: Hardware | None) -> Hardware | None:
    """The hardware of a report with this profile: the profile's, with the user's overrides if they are for that."""
    own = recording.hardware
    return own if own and not (named and named.name == own.name) else named


def pair(recording: Recording, analysis: Analysis, module: Choice) -> Measurement:
    """Finds the report's program in a profile, and lays its times on it. It raises if the profile is of another."""
    program, given = analysis.program, analysis.stages.given
    # XLA replaces what is no letter or digit in a module's name.
    candidates = [p for p in recording.programs if _letters(p.name) == _letters(program.name)]
    if not (candidates := candidates if module is None else [_chosen(recording, module)]):
        raise ShardvizError(
            f"The profile has no call of `{program.name}`, only of {listed((p.name for p in recording.programs), 8)}. "
            "If one of those is the same program, choose it in Python, with `with_profile(path, module=...)`."
        )
    reasons = []
    for candidate in candidates:
        text = recording.hlo(candidate)
        compiled = read_hlo(text).replaced(partitioned=True)
        if not (reason := other_arguments(compiled, program)):
            compiled = read_hlo(text, given.assignment, given.named_mesh).replaced(partitioned=True)
            own = Analysis(Stages(compiled, hardware=analysis.stages.hardware))
            measured = Measurement(recording.profile(candidate, compiled), own, analysis)
            if not (reason := measured.mismatch()):
                return measured
        reasons.append(reason)
    raise ShardvizError(
        f"The profile's `{candidates[0].name}` is another program. {reasons[0]} Explore the program as it ran, or "
        "open the profile by itself with `sv.explore`."
    )


def _letters(name: str) -> str:
    """A name without its punctuation."""
    return "".join(filter(str.isalnum, name))
