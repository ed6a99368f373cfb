"""An image as a chart, so that marks can lie on it and be clicked."""

from collections.abc import Sequence

from torch import Tensor

from core.data.images import to_png
from core.data.pictures import data_url

from ..charts import Figure, Trace, figure


def over_image(title: str, image: Tensor, traces: Sequence[Trace], height: int) -> Figure:
    """The traces' x and y are pixels, from the top left."""
    rows, columns = image.shape[1:]
    chart = figure(title, traces, "", "", share=False, height=height)
    hidden = {"visible": False, "fixedrange": True, "constrain": "domain"}
    picture = {"source": data_url(to_png(image), "png"), "layer": "below", "sizing": "stretch"}
    place = {"xref": "x", "yref": "y", "x": -0.5, "y": -0.5, "sizex": columns, "sizey": rows}
    chart["layout"] |= {
        "xaxis": hidden | {"range": [-0.5, columns - 0.5], "constraintoward": "left"},
        "yaxis": hidden
        | {"range": [rows - 0.5, -0.5], "scaleanchor": "x", "constraintoward": "top"},
        "images": [picture | place],
        "dragmode": False,
        "showlegend": False,
        "margin": {"l": 0, "r": 0, "t": 34, "b": 0},
    }
    return chart
