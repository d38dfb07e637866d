"""Which `jit` wraps a function, which decides how it can donate its arguments."""

from typing import NamedTuple


class JitKind(NamedTuple):
    """`jax.jit` donates any parameters. Equinox's `filter_jit` donates all of them, or all but the first."""

    # A `filter_jit`'s first parameter. One that holds no array, such as a config, is not among the program's inputs.
    first: str | None = None

    @property
    def is_filter_jit(self) -> bool:
        return self.first is not None

    @property
    def name(self) -> str:
        return "eqx.filter_jit" if self.is_filter_jit else "jax.jit"


JAX_JIT = JitKind()
