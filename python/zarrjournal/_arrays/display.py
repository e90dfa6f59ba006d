"""An array as a notebook shows it."""

import base64
from html import escape

from zarrjournal.v1 import service_pb2 as api

# The most pixels of a map, and the most that it takes on the screen.
HEIGHT, WIDTH = 240, 480
_THINNEST = 40


def array_html(summary: str, drawn: api.MapResponse) -> str:
    rows, columns = drawn.rows, drawn.columns
    height, width = rows.step * rows.pixels, columns.step * columns.pixels
    scale = min(HEIGHT / height, WIDTH / width)
    # A browser drops whole rows of an image that it shrinks, and with them a thin hole.
    height, width = max(round(height * scale), rows.pixels), max(round(width * scale), columns.pixels)
    cells = {"compacted": drawn.compacted_cells, "waiting": drawn.waiting_cells, "never written": drawn.missing_cells}
    lines = [
        f'<span style="display:inline-block;width:.8em;height:.8em;background:{escape(key.colour)}"></span> '
        + escape(key.name + (f": {cells[key.name]:,} cells" if key.name in cells else ""))
        for key in drawn.legend
    ]
    if rows.axis >= 0:
        lines.append(f"axis {rows.axis} down, axis {columns.axis} across")
    return (
        f"<div><code>{escape(summary)}</code>"
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;margin-top:.5em">'
        f'<img alt="Coverage" src="data:image/png;base64,{base64.b64encode(drawn.png).decode()}" '
        f'style="width:{max(width, _THINNEST)}px;height:{max(height, _THINNEST)}px;max-width:none;'
        'image-rendering:pixelated">'
        f"<div>{'<br>'.join(lines)}</div></div></div>"
    )
