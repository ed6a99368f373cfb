"""The dashboard without a browser, through Streamlit's AppTest."""

import re
from concurrent.futures import wait

from streamlit.testing.v1 import AppTest

from core.compute.job import Priority
from core.compute.scheduler import scheduler
from core.storage.runs import RunStore

from .dashboard import ROOT

MODEL = "resnet18.a1_in1k"
QUICK = {
    "model": MODEL,
    "defense": "Tucker (low rank)",
    "tucker.rank": "50",
    "photo": "10 bottlecap",
}


def visit(page=None, **query):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=300)
    app.query_params.update(query)
    if page:
        app.switch_page(f"pages/{page}.py")
    return ran(app.run())


def ran(app):
    assert not app.exception
    return app


def verdict(app):
    (banner,) = (each.value for each in app.html if 'class="verdict"' in each.value)
    return re.sub("<.*?>", "", banner)


def button(app, label):
    return next(each for each in app.button if each.label == label)


def finish_runs():
    wait([job.future for job in scheduler.active(Priority.BACKGROUND)])
    return RunStore().all()
