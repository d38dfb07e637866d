"""What a profile shows, in sentences, for the printed report and the Time tab."""

from .._analysis.dataflow import grouped
from .._model.source import file_label
from .._words import code_list, counted, duration, listed
from .op_kinds import KERNEL
from .pairing import Measurement
from .profile import RunFacts

# Idle time and differences below this share of the call are not worth a sentence.
_WORTH_SAYING = 0.05
_MOST_DIFFERENCES = 3


def headline(measured: Measurement) -> str:
    """The measured time of a call, beside the predicted one."""
    profile, estimate = measured.profile, measured.analysis.estimate
    calls = profile.run.calls if profile.run else []
    spread = f"{duration(min(calls))} to {duration(max(calls))}" if len(calls) > 1 else ""
    basis = f"the median of {counted(len(calls), 'call')}, {spread}" if spread else "one call"
    is_predicted = measured.is_of_its_hardware and estimate.seconds
    predicted = f", against {estimate.time_text} predicted" if is_predicted else ""
    return f"{duration(profile.seconds)} ({basis}){predicted}"


def observations(measured: Measurement) -> list[str]:
    """The largest differences from the prediction, the idle time, and the devices that hold the others up."""
    profile, said = measured.profile, []
    least = _WORTH_SAYING * profile.seconds
    for source, seconds, predicted in measured.lines[:_MOST_DIFFERENCES]:
        if abs(seconds - (predicted or 0)) >= least:
            against = "" if predicted is None else f", against {duration(predicted)} predicted"
            said.append(
                f"Line {source.line} of {file_label(source.file)} takes {duration(seconds)}{against}."
            )
    if profile.without_line >= least and (unplaced := [time for time in profile.ops if not time.source]):
        said.append(
            f"Ops that have no line take {duration(profile.without_line)}, such as `{unplaced[0].name}`."
        )
    if measured.total.communication:
        said.append(
            f"Collectives run for {duration(measured.total.communication)}, and the device waits for "
            f"{duration(measured.total.exposed)} of that."
        )
    if profile.idle >= least:
        seconds, op = profile.longest_gap
        said.append(
            f"The average device is idle for {duration(profile.idle)} of the call. The longest gap, {duration(seconds)}, "
            f"is {f'before `{op}`' if op else 'at the end'}."
        )
    if run := profile.run:
        if run.between_calls and run.between_calls >= least:
            said.append(
                f"Between two calls the device is idle for {duration(run.between_calls)} more: it waits for the host, "
                "such as for its data or for Python."
            )
        said += _slower(run)
    return said


def _slower(run: RunFacts) -> list[str]:
    """Names the hosts or the devices whose kernels take longer than the others'."""
    if not run.slower or run.platform == "cpu":
        return []
    hosts = grouped(run.hosts, run.hosts.get)
    whole = [host for host, devices in hosts.items() if run.slower.keys() >= set(devices)]
    single = [
        f"device {id}" + f" (on `{run.hosts[id]}`)" * (len(hosts) > 1)
        for id in run.slower
        if run.hosts[id] not in whole
    ]
    names = listed([*[f"all devices of {code_list(whole)}"] * bool(whole), *single])
    return [
        f"Kernels take up to {max(run.slower.values()) - 1:.0%} longer on {names} than on the others, which wait for "
        "them in each collective."
    ]


def caveats(measured: Measurement) -> list[str]:
    """What the measured times lack."""
    profile, run, said = measured.profile, measured.profile.run, []
    if profile.has_graph_kernels:
        hidden = sum(time.exposed for time in profile.ops if time.name.startswith(KERNEL))
        said.append(
            f"Kernels that take {duration(hidden)} ran inside CUDA graphs, which hide their ops and lines. To see "
            "those, record with `XLA_FLAGS=--xla_gpu_enable_command_buffer=`, which leaves longer gaps between kernels."
        )
    if run and run.platform == "cpu":
        said.append("The profile is of CPU devices. Its times say nothing of an accelerator or a network.")
    elif run and not run.hardware and not measured.is_of_its_hardware:
        said.append(
            f"No preset has the figures of this {run.device_kind}, so there is no prediction for it. Give them with "
            "`report.on(sv.Hardware(...))`."
        )
    if measured.own is not measured.analysis:
        said.append(
            f"{measured.matched:.0%} of the measured time was matched to this program's ops."
            + " The rest is of the profile's own compiler, such as its copies." * (measured.matched < 0.995)
        )
    if measured.shared >= _WORTH_SAYING * profile.seconds:
        said.append(
            f"{duration(measured.shared)} is shared evenly by lines whose ops cannot be told apart. That happens "
            "most where the source has been edited since the run."
        )
    if run and len(run.calls) == 1:
        said.append("Only one call was measured. Record at least three, since the first is left out.")
    devices = measured.own.program.device_count
    if run and len(run.hosts) < devices:
        said.append(
            f"The profile has {len(run.hosts):,} of the {devices:,} devices. Add the other hosts' files."
        )
    if run and len(profile.devices) < len(run.hosts):
        said.append(
            f"The ops' times are of a sample of {len(profile.devices)} devices, with any that are slow."
        )
    return said
