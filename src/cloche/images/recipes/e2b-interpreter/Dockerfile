FROM default
RUN apt-get update -qq && apt-get install -qq esbuild && apt-get clean
RUN pip install --no-cache-dir --root-user-action=ignore \
    numpy==2.5.5 pandas==3.1.2 matplotlib==3.11.2 openpyxl==3.1.5 e2b-charts==1.1.0 \
    scipy==1.18.1 scikit-learn==1.10.0 seaborn==0.13.2 sympy==1.14.0 plotly==7.3.0 \
    requests==2.34.2 beautifulsoup4==4.15.0 xlrd==2.0.2 python-docx==1.2.0
COPY <<'END' /etc/ipython/ipython_kernel_config.py
c.InteractiveShellApp.exec_lines = ["__import__('e2b_formats').add_to(get_ipython())"]
END
COPY <<'END' /usr/lib/python3/dist-packages/e2b_formats.py
"""The results that E2B's clients expect and Jupyter does not give."""

import functools
import json
import os
import sys

from IPython.core.formatters import BaseFormatter
from IPython.display import display
from PIL.Image import Image

MAX_CELLS = 1_000_000


def is_a(value, module, name):
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_json(value):
    def plain(each):
        if hasattr(each, "isoformat"):
            return each.isoformat()
        return each.tolist() if hasattr(each, "tolist") else str(each)

    return json.loads(json.dumps(value, default=plain), parse_constant=lambda name: None)


def data_of(value):
    if is_a(value, "pandas", "DataFrame") and value.size <= MAX_CELLS:
        return {str(name): column.tolist() for name, column in value.items()}


def chart_of(value):
    if is_a(value, "matplotlib.figure", "Figure"):
        from e2b_charts import chart_figure_to_dict

        return chart_figure_to_dict(value)


@functools.wraps(Image.save)
def save_and_show(image, fp, *more, save=Image.save, **options):
    save(image, fp, *more, **options)
    if isinstance(fp, str | os.PathLike):
        display(image)


def add_to(shell):
    """Not by type, since matplotlib removes the formatters that there are for figures."""
    Image.save, Image.show = save_and_show, lambda image, title=None: display(image)
    for kind, convert in {"e2b/data": data_of, "e2b/chart": chart_of}.items():

        class Formatter(BaseFormatter):
            def __call__(self, value, convert=convert):
                try:
                    return as_json(found) if (found := convert(value)) else None
                except Exception:
                    return None

        shell.display_formatter.formatters[kind] = Formatter(parent=shell.display_formatter)
        shell.display_formatter.active_types = [*shell.display_formatter.active_types, kind]
END
