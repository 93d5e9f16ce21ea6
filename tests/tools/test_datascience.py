"""All that needs the template, in one file, so that one worker builds it once."""

import base64
import re

import pytest

from cloche import Sandbox

from ..test_docs import programs, run_python, run_shell
from .mcp_client import TRANSPORTS, connected

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
PNG = b"\x89PNG"


def test_the_datascience_template_starts_with_its_libraries_imported(engine):
    box, other = (Sandbox.create(template="datascience", network="none") for _ in "12")
    table = box.run_code("pd.DataFrame({'a': np.arange(3), 'b': [0.5, None, 2]})").results[0]
    assert "<table" in table.html
    assert (table.json["columns"], table.json["data"][1]) == (["a", "b"], [1, None])
    assert box.run_code("plt.plot([1, 2]); plt.show()").results[0].png.startswith(PNG)
    vector = "%config InlineBackend.figure_formats = ['svg']\nplt.plot([1, 2]);"
    assert "<svg" in box.run_code(vector).results[0].svg
    draws = [each.run_code("np.random.rand()").text for each in (box, other)]
    assert draws[0] != draws[1]


@pytest.mark.always
@pytest.mark.anyio
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_model_analyses_a_csv_and_gets_a_plot_back(shared, transport):
    async with connected(shared, transport) as model:
        await model.create(environment="datascience")
        await model("write_file", path="sales.csv", content="city,sold\nOslo,3\nLima,4\nOslo,5\n")
        code = "sold = pd.read_csv('sales.csv').groupby('city').sold.sum()\nsold.plot.bar()\nsold"
        text, plot = (await model.reply("run_code", code=code)).content
        assert re.search(r"Lima +4\nOslo +8", text.text)
        assert (plot.mime_type, base64.b64decode(plot.data)[:4]) == ("image/png", b"\x89PNG")


@pytest.mark.parametrize(("language", "run"), [("python", run_python), ("sh", run_shell)])
def test_the_docs_examples_run(shared, tmp_path, language, run):
    run(programs(language, ["code.md"])[0].values[0], tmp_path)
