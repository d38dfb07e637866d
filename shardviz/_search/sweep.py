"""`sweep`: compiles every combination of the user's own options."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .._errors import ShardvizError
from .._report.core import ReportCore, core_of
from .._report.start import simulated_hardware, start_report
from .._run.compare import function_name
from .._run.progress import shown_progress
from .._words import clipped
from .candidate import Candidate
from .ranking import Ranking
from .trials import Clock, Trial, run_trials

# Each takes seconds, and its report stays in memory.
MAX_COMBINATIONS = 1000


class _SweptValue(NamedTuple):
    """One value for one keyword."""

    keyword: str
    value: Any
    label: str
    code: str


def sweep(build: Callable[..., Any], /, **choices: Any) -> Ranking:
    """Compiles every combination of your own options, and ranks them by estimated step time. Nothing runs.

    Where they do different work, as batch sizes do, they are ranked by the work that they do in a second.

    A combination that fails keeps its `error`, and the others go on. An interrupt returns those that are done.

    Args:
        build: Called with one value for each keyword. It returns `(function, args)`, `(function, args, kwargs)`, a
            `Report` (which may be `.on` other hardware), or anything that `explore` takes alone. Give the function
            a `jax.ShapeDtypeStruct` for each array, and nothing is allocated.
        **choices: For each keyword, a list of its values, or a dict from a label to each value. There may be 1,000
            combinations at most.

    Returns:
        The candidates, for the hardware that `simulate_devices` named unless `build` returns reports.

    Examples:
        >>> def build(spec):
        ...     weights = jax.ShapeDtypeStruct(stack.shape, stack.dtype, sharding=NamedSharding(mesh, spec))
        ...     return forward, (x, weights)
        >>> sv.sweep(build, spec={"by layer": P("data"), "by row": P(None, "data")}).best.name
        'spec=by row'
    """
    if not callable(build):
        raise ShardvizError(
            f"`sweep` takes a function that builds one candidate, not {type(build).__name__}."
        )
    if not choices:
        raise ShardvizError("Give the values to try, as in `sv.sweep(build, batch=[8, 16])`.")
    options = [_options(keyword, values) for keyword, values in choices.items()]
    total = math.prod(map(len, options))
    if total > MAX_COMBINATIONS:
        raise ShardvizError(
            f"{total:,} combinations is past the limit of {MAX_COMBINATIONS:,}. Sweep fewer options at a time."
        )
    candidates = [_candidate(build, combination) for combination in itertools.product(*options)]

    def finished() -> list[Candidate]:
        return [candidate for candidate in candidates if candidate.trial.is_over]

    notes = []
    try:
        with shown_progress() as progress:

            def tick() -> None:
                count = len(finished())
                progress(f"Compiled {count} of {total}", count / total)

            run_trials(((each, _trial(build, each)) for each in candidates), lambda *_: None, Clock(), tick)
    except KeyboardInterrupt:
        notes.append(f"Interrupted: {total - len(finished())} of the {total} combinations were not finished.")
    return Ranking(finished(), notes)


def _options(keyword: str, values: Any) -> list[_SweptValue]:
    """The values of one keyword, each with a label of its own and the code that gives it."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ShardvizError(
            f"`{keyword}` takes a list of values to try. For one, write `{keyword}=[{values!r}]`."
        )
    if isinstance(values, Mapping):
        labelled = [(str(label), value) for label, value in values.items()]
    else:
        labelled = [(_label(value), value) for value in itertools.islice(values, MAX_COMBINATIONS + 1)]
    if not labelled:
        raise ShardvizError(f"`{keyword}` has no values to try.")
    uses = Counter(label for label, _ in labelled)
    options = []
    for position, (label, value) in enumerate(labelled):
        key = list(values)[position] if isinstance(values, Mapping) else position
        code = repr(value) if _is_literal(value) else f"choices[{keyword!r}][{key!r}]"
        options.append(_SweptValue(keyword, value, label + f" #{position}" * (uses[label] > 1), code))
    return options


def _label(value: Any) -> str:
    """A short name for a value."""
    if callable(value):
        return function_name(value)
    return clipped(" ".join(str(value).split()), 60)


def _is_literal(value: Any) -> bool:
    """Whether the value's `repr` is code that gives it."""
    if type(value) in (tuple, list):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return _is_literal(list(value.items()))
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def _candidate(build: Callable[..., Any], combination: tuple[_SweptValue, ...]) -> Candidate:
    """The candidate for one combination, before it is built."""
    name = function_name(build)
    arguments = ", ".join(f"{option.keyword}={option.code}" for option in combination)
    text = f"{name if name.isidentifier() else 'build'}({arguments})"
    if not all(_is_literal(option.value) for option in combination):
        text = f"# `choices` stands for the keywords that `sweep` was given.\n{text}"
    return Candidate(
        ", ".join(f"{option.keyword}={option.label}" for option in combination),
        {option.keyword: option.value for option in combination},
        text,
    )


def _trial(build: Callable[..., Any], candidate: Candidate) -> Trial:
    """Builds a candidate, starts its compile, and gives it that trial."""
    try:
        built = core_of(build(**candidate.choices))
        report = built if isinstance(built, ReportCore) else _started(built)
        candidate.trial = Trial(report, is_ours=report is not built)
    except Exception as error:
        # The traceback would keep the user's arrays alive.
        candidate.trial = Trial(error=error.with_traceback(None))
    return candidate.trial


def _started(built: Any) -> ReportCore:
    """The report of whatever else `build` returned."""
    if built is None:
        raise ShardvizError("`build` returned None. Return `(function, args)`, or a report.")
    if not isinstance(built, tuple):
        return start_report(built, (), {}, simulated_hardware())
    parts: tuple[Any, ...] = (*built, {})[:3] if len(built) in (2, 3) else (None, None, None)
    target, args, kwargs = parts
    if not isinstance(args, tuple | list) or not isinstance(kwargs, Mapping):
        raise ShardvizError(
            "`build` must return `(function, args)`, with the arguments in a tuple: `(f, (x,))`."
        )
    return start_report(target, tuple(args), dict(kwargs), simulated_hardware())
