from ...model import Program


def from_text(text: str) -> Program | None:
    """None if the text is not IFRT IR."""
    return None


def from_bytes(data: bytes) -> Program | None:
    """None if the bytes are neither IFRT bytecode nor one of XLA's envelopes."""
    return None
