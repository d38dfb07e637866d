"""Pictures as a notebook's plain output, which needs no kernel, no widget and no script."""

import base64
import re
from html import escape

from ..._data_files import data_folder

# In Jupyter, VS Code, Colab and marimo.
_DARK_PAGE = (
    ':is([data-jp-theme-light="false"], [data-vscode-theme-kind="vscode-dark"], html[theme="dark"], '
    'body[data-theme="dark"])'
)
_LAYOUT = """
.sv-output { display: flex; flex-wrap: wrap; gap: 10px; padding: 2px 0; color: var(--sv-text); }
.sv-output.sv-output figure { flex: 1 1 190px; min-width: 0; max-width: max-content; margin: 0; padding: 10px 14px;
  background: var(--sv-surface); border: 1px solid var(--sv-line); border-radius: 10px; font: 13px/1.45 var(--sv-sans); }
.sv-output figcaption { margin-bottom: 8px; overflow-wrap: anywhere; }
.sv-output small { color: var(--sv-muted); }
.sv-output.sv-output svg { display: block; max-width: 100%; height: auto; cursor: default; }
.sv-output.sv-output img { display: none; }
.sv-output svg:has([data-key]:hover) [data-key] { opacity: var(--sv-lit, 0.3); }
"""


def image_tag(svg: str, label: str) -> str:
    """An `<img>` of the picture. Unlike an `<svg>`, it is kept in a notebook that is not trusted."""
    source = base64.b64encode(svg.encode()).decode()
    return f'<img alt="{escape(label)}" style="max-width:100%" src="data:image/svg+xml;base64,{source}">'


def gallery(figures: list[tuple[str, str, str]]) -> str:
    """The HTML of some figures. Each has a caption in HTML, an SVG, and an `image_tag` to fall back on.

    Pointing at a cell of a picture lights the cells that have its key, such as a tile and its devices.
    """
    theme = (data_folder("widgets") / "theme.css").read_text(encoding="utf-8")
    theme = theme.replace('.sv-root[data-theme="dark"]', f"{_DARK_PAGE} .sv-output")
    keys = dict.fromkeys(
        key for _, svg, _ in figures for key in re.findall(r'<g [^>]*(data-key="-?\d+")', svg)
    )
    lit = "".join(f".sv-output svg:has([{key}]:hover) [{key}]{{--sv-lit:1}}" for key in keys)
    styles = re.sub(r"\s+", " ", theme.replace(".sv-root", ".sv-output") + _LAYOUT + lit)
    drawn = "".join(
        f"<figure><figcaption>{caption}</figcaption>{svg}{image}</figure>" for caption, svg, image in figures
    )
    return f'<div class="sv-output"><style>{styles}</style>{drawn}</div>'
