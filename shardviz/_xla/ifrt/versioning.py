"""XLA's versioning pipeline, which jaxlib does not expose. These passes are ours, under XLA's names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxlib.mlir import ir

from ..._errors import ShardvizError
from ..._words import byte_size, code_list, counted, listed
from ..modules import bytecode, explained, new_context, ops_named, parse_module, plain_text
from ..passes import _run
from ..versions.artifact import portable_artifact, with_named_properties
from ..versions.targets import resolved
from . import vifrt
from .attributes import foreign_attributes
from .dialect import callee_path, members, parse_ifrt, symbol
from .envelopes import Atom, IfrtArtifact
from .generic import GenericOp, Untouched, written
from .outlining import outline
from .state import ATOMS_TO_VHLO, LEGALIZE, REMOVE_ATTRIBUTES, TO_VERSION, VERSIONING, State
from .tree import tree_of, untouched

Options = Mapping[str, str]


def start(payload: str | bytes) -> State:
    module = parse_ifrt(payload)
    return State(bytecode(module), plain_text(module))


def run_pass(state: State, name: str, options: Options, spelling: str) -> State:
    """One of ours, or else one that jaxlib's pass manager knows."""
    state.note = ""
    if name in _PASSES and not (name == "symbol-dce" and state.vifrt is None):
        if state.vifrt and name not in (TO_VERSION, "symbol-dce"):
            raise ShardvizError(f"The module is VIFRT by now. Run {name} before {LEGALIZE}.")
        known = _OPTIONS.get(name, ())
        if unknown := options.keys() - set(known):
            takes = f"It takes {code_list(known)}." if known else "It takes none."
            raise ShardvizError(f"{name} has no option {code_list(sorted(unknown))}. {takes}")
        _PASSES[name](state, options)
    elif state.vifrt:
        raise ShardvizError(f"jaxlib has no VIFRT dialect to run {name} on. Run it before {LEGALIZE}.")
    else:
        module = parse_ifrt(state.payload)
        _run(module, spelling)
        state.payload, state.text = bytecode(module), plain_text(module)
    if state.vifrt:
        state.text = written(state.vifrt, locations=False) + "\n"
    return state


def _remove_attributes(state: State, options: Options) -> None:
    """The pass that drops the attributes of other dialects."""
    module = parse_ifrt(state.payload)
    dropped = foreign_attributes(module, remove=True)
    state.payload, state.text = bytecode(module), plain_text(module)
    heading = f"Dropped {counted(len(dropped), 'attribute')}{':' if dropped else '.'}"
    state.note = "\n".join([heading, *(f"- {attribute}" for attribute in dropped)])


def _callees(module: Any) -> list[tuple[str, ...]]:
    """The symbols that lead to each function that an `ifrt.Call` calls."""
    return list(dict.fromkeys(map(callee_path, ops_named(module, "ifrt.Call"))))


def _atoms_to_vhlo(state: State, options: Options) -> None:
    """The pass that writes each atom as a portable artifact, beside the module."""
    stablehlo = resolved("StableHLO", options.get("target_version"))
    sdy = resolved("SDY", options.get("sdy_version"))
    module = parse_ifrt(state.payload)
    callees = _callees(module)
    if loose := [f"@{path[0]}" for path in callees if len(path) != 2]:
        raise ShardvizError(
            f"The callee {code_list(loose)} is not a module of its own. Run "
            "ifrt-to-outlined-atom-programs-pipeline first, which outlines the callees of @main."
        )
    modules = {symbol(op): op for op in members(module)}
    state.atoms = []
    for name in dict.fromkeys(path[0] for path in callees):
        try:
            state.atoms.append(
                Atom(name, stablehlo, portable_artifact(bytecode(modules[name]), stablehlo, sdy))
            )
        except ShardvizError as error:
            raise ShardvizError(f"In the atom @{name}: {error}") from None
    heading = (
        f"Wrote {counted(len(state.atoms), 'atom')} as VHLO, for StableHLO {stablehlo} and SDY {sdy}. They "
        "travel beside the module, which stays as it is."
    )
    state.note = "\n".join([heading, *(f"- `@{a.name}`: {byte_size(len(a.program))}" for a in state.atoms)])


def _legalize(state: State, options: Options) -> None:
    """The pass that turns IFRT into the newest VIFRT."""
    module = parse_ifrt(state.payload)
    if foreign := foreign_attributes(module, remove=False):
        places: dict[str, str] = {}
        for attribute in foreign:
            places.setdefault(attribute.name, f"`{attribute.name}` on {attribute.place}")
        raise ShardvizError(
            f"failed to legalize {listed(places.values(), 20)}: an attribute of another dialect has no VIFRT "
            f"form. Run {REMOVE_ATTRIBUTES} first."
        )
    state.vifrt = tree_of(module)
    vifrt.legalize(state.vifrt)
    state.version = vifrt.VERSIONS[-1]
    state.note = f"It gives each op, type and attribute its form in VIFRT {state.version}, defaults and all."


def _to_version(state: State, options: Options) -> None:
    """The pass that turns VIFRT into another version of it."""
    if state.vifrt is None:
        raise ShardvizError(f"The module is not VIFRT yet. Run {LEGALIZE} first.")
    target = options.get("target_version") or min(state.version, vifrt.oldest_version(state.vifrt))
    if target in vifrt.VERSIONS and target > state.version:
        vifrt.restore(state.vifrt)
        vifrt.legalize(state.vifrt)
    vifrt.downgrade(state.vifrt, target)
    state.version = target
    chosen = "" if "target_version" in options else ", the oldest that XLA reads and that holds this program"
    state.note = f"The target is VIFRT {target}{chosen}."


def _drop_dead_symbols(state: State, options: Options) -> None:
    """The pass that does for VIFRT what `symbol-dce` does."""
    assert state.vifrt and state.vifrt.body is not None
    used = {node.attributes.get("callee") for node in state.vifrt.walk()}

    def is_dead(member: GenericOp | Untouched) -> bool:
        return isinstance(member, Untouched) and member.private and f"@{member.symbol}" not in used

    state.vifrt.body = [member for member in state.vifrt.body if not is_dead(member)]
    state.note = "Calls name their atoms in strings by now, so the atoms' modules go."


_PASSES: dict[str, Callable[[State, Options], None]] = {
    REMOVE_ATTRIBUTES: _remove_attributes,
    ATOMS_TO_VHLO: _atoms_to_vhlo,
    LEGALIZE: _legalize,
    TO_VERSION: _to_version,
    "symbol-dce": _drop_dead_symbols,
}
_OPTIONS = {ATOMS_TO_VHLO: ("target_version", "sdy_version"), TO_VERSION: ("target_version",)}


def artifact(payload: str | bytes, stablehlo: str, sdy: str) -> IfrtArtifact:
    if any(len(path) == 1 for path in _callees(parse_ifrt(payload))):
        payload = outline(payload)
    state = start(payload)
    for name in VERSIONING:
        _PASSES[name](
            state, {"target_version": stablehlo, "sdy_version": sdy} if name == ATOMS_TO_VHLO else {}
        )
    assert state.vifrt and state.vifrt.body is not None
    body, packed = state.vifrt.body, {atom.name for atom in state.atoms}
    body[:] = [member for member in body if isinstance(member, GenericOp) or member.symbol not in packed]
    if loose := [f"@{m.symbol}" for m in body if isinstance(m, Untouched) and m.kind != "sdy.mesh"]:
        raise ShardvizError(
            f"{code_list(loose)} is neither an IFRT function nor an atom that one calls, so it has no "
            "versioned form. Remove it, or make it private."
        )
    module = _parse_vifrt(written(state.vifrt, locations=True))
    return IfrtArtifact(with_named_properties(module, f"IFRT_v{state.version}"), state.version, state.atoms)


def restored(payload: str | bytes, atoms: Sequence[Atom]) -> str:
    """A worker task: the IFRT IR of a VIFRT module and its atoms, as generic text."""
    tree = tree_of(_parse_vifrt(payload))
    vifrt.restore(tree)
    assert tree.body is not None
    for atom in atoms:
        try:
            module = parse_module(atom.program)
        except ShardvizError as error:
            raise ShardvizError(f"In the atom @{atom.name}: {error}") from None
        for key, value in (("sym_name", atom.name), ("sym_visibility", "private")):
            module.operation.attributes[key] = ir.StringAttr.get(value, module.context)
        tree.body.append(untouched(module.operation))
    return written(tree, locations=True)


def _parse_vifrt(payload: str | bytes) -> Any:
    """Parses VIFRT as ops of an unknown dialect."""
    context = new_context()
    context.allow_unregistered_dialects = True
    try:
        return ir.Module.parse(payload, context)
    except ir.MLIRError as error:
        raise ShardvizError(
            f"{explained(error, payload)}\njaxlib has no VIFRT dialect, so of VIFRT only generic text and "
            "what sv.serialize wrote can be read. Have XLA serialize it with no version, or print it."
        ) from None
