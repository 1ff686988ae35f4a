"""Fills in the templates. A page holds its style and its script, and loads nothing from anywhere."""

import base64
import functools
import hashlib
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ensemble.experiment.targets import STATUS_WORDS, Target, tally
from ensemble.reporting import axes, bootstrap, plots, spelling
from ensemble.reporting.target_tables import target_figure, target_tables
from ensemble.storage.results import Verdict

FIRST_LINE = "<!doctype html><!-- written by mf-ensemble -->"

_TEMPLATES = Path(__file__).with_name("templates")


def _breakable(name: str) -> Markup:
    """So that a grid member's name wraps between its settings, not within them."""
    return Markup("<wbr>").join(re.split(r"(?<=[,\[])", name))


def _bound_words(verdict: Verdict) -> str:
    """What goes before a target's figure, to say which side of it is met."""
    if verdict.status == "approximate":
        return "about"
    if verdict.comparison or verdict.metric not in Target.lower_is_better + Target.higher_is_better:
        return "published"
    return "at least" if verdict.gain_over or verdict.metric in Target.higher_is_better else "at most"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "leaderboard.js").read_text("utf-8")
    environment.filters |= {
        "score": spelling.score,
        "signed": spelling.signed_score,
        "share": spelling.share,
        "duration": spelling.duration,
        "counted": spelling.counted,
        "thousands": "{:,}".format,
        "breakable": _breakable,
        "bars": plots.bars,
        "tally": tally,
        "bound_words": _bound_words,
        "target_tables": target_tables,
        "target_figure": target_figure,
    }
    environment.globals |= {
        "first_line": FIRST_LINE,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "status_words": STATUS_WORDS,
        "resamples": bootstrap.RESAMPLES,
        "most_groups": bootstrap.MOST_GROUPS,
        "plot_height": axes.HEIGHT,
    }
    return environment


def render(template: str, **content: Any) -> str:
    page = _environment().get_template(template).render(content)
    return page.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair
