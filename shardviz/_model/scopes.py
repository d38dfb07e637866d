"""The parts of JAX's name stack, such as `jit(step)/transpose(jvp(attn))/jit(_where)/select_n`."""

import re
from functools import lru_cache

_PART = re.compile(r"(?:[^/(]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\()+")
_TRANSFORMED = re.compile(r"(?:jvp|transpose|vmap)\((.*)\)")
_STRUCTURE = re.compile(
    r"|while|body|cond|scan|branch_\d+_fun|closed_call|call|checkpoint|shard_map|jit\(.*\)|.*->.*"
)
RECOMPUTED = "rematted_computation"


@lru_cache(maxsize=1 << 14)
def scope_parts(scope: str) -> tuple[str, ...]:
    """Everything around the primitive, outermost first, without `jvp`, `transpose` and `vmap`."""
    parts = []
    for part in _PART.findall(scope)[:-1]:
        while inner := _TRANSFORMED.fullmatch(part):
            part = inner[1]
        parts += _PART.findall(part)
    return tuple(parts)


def named_scopes(scope: str) -> list[str]:
    """The parts that `jax.named_scope` or a module added, and `RECOMPUTED`."""
    return [part for part in scope_parts(scope) if not _STRUCTURE.fullmatch(part)]


def scope_path(scope: str, most: int = 0) -> str:
    """The named scopes that the user wrote, such as `decoder/attn`: all of them, or the innermost few."""
    return "/".join([name for name in named_scopes(scope) if name != RECOMPUTED][-most:])


def is_backward(scope: str) -> bool:
    """Whether the op belongs to a backward pass, which includes what that pass recomputes."""
    return "transpose(" in scope


def phase_of(scope: str) -> str:
    """`forward`, `backward`, or empty outside `jax.grad`."""
    return "backward" if is_backward(scope) else "forward" if "jvp(" in scope else ""
