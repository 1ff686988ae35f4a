"""A finished run, in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from ensemble.cli.output import print_table, say
from ensemble.text import printable

if TYPE_CHECKING:
    from ensemble.running.run import Run
    from ensemble.storage.results import ExperimentResults, QuestionScore, Row, Verdict


def _print_targets(verdicts: Sequence["Verdict"]) -> None:
    rows = []
    for verdict in verdicts:
        difference = None if verdict.measured is None else verdict.measured - verdict.expected
        figures = verdict.expected, verdict.measured, difference, verdict.tolerance
        rows.append((verdict.name, *figures, verdict.comparison, verdict.status))
    print_table(("target", "expected", "measured", "difference", "tolerance", "comparison", "status"), rows)


def _print_leaderboard(rows: Sequence["Row"], list_length: int) -> None:
    figures = {
        "probe RMSE": "probe_rmse",
        "qualifying RMSE": "qualifying_rmse",
        f"probe NDCG@{list_length}": "probe_ndcg",
        f"probe recall@{list_length}": "probe_recall",
        "qualifying NDCG": "qualifying_ndcg",
        "qualifying recall": "qualifying_recall",
    }
    lines = []
    for row in rows:
        epochs = f"{row.epochs:.3g}" if row.epochs and row.epochs < 1000 else row.epochs and f"{row.epochs:.0f}"
        seconds = None if row.seconds is None else f"{row.seconds:.1f}"
        lines.append((row.name, row.kind, *(getattr(row, name) for name in figures.values()), epochs, seconds))
    print_table(("name", "kind", *figures, "epochs", "seconds"), lines)


def _print_questions(scores: Sequence["QuestionScore"]) -> None:
    print("\nThe error to expect, by what the model is asked. The baseline is the mean plus user and item biases.\n")
    rows = [
        (score.question_words, score.rmse, score.baseline_rmse, f"{score.rows:,}", _too_few(score)) for score in scores
    ]
    print_table(("asked about", "RMSE", "baseline's", "probe rows", ""), rows)


def _too_few(score: "QuestionScore") -> str | None:
    return "too few to tell" if score.rmse is None else None


def _print_remarks(results: "ExperimentResults") -> None:
    for part, share in results.data.unknown_share.items():
        if share and not results.questions:
            say(f"{share:.2%} of the {part} pairs have a user or an item with no training rows")
    for row in results.leaderboard:
        if row.reached_cap:
            say(f"Member {row.name!r} was still gaining when its epochs ran out; give it more")
    for failure in results.failures:
        say(f"Member {failure.name!r} is missing: {failure.reason}")


def print_run(run: "Run") -> None:
    """The leaderboard and verdicts. Exits with 1 if a target was missed or a member failed."""
    results = run.experiment_results
    data = results.data
    source = f"SYNTHETIC data, {data.name}" if data.synthetic else data.name
    credit = f" ({data.credit})" if data.credit else ""
    mean = f", mean of {len(results.runs)} runs" if results.runs else ""
    print(printable(f"{results.title}: {source}{credit}, {data.split_words}{mean}") + "\n")
    is_reliable = not results.questions or results.data.rows["probe"] >= 30
    if is_reliable or "qualifying" in data.rows:
        _print_leaderboard(results.leaderboard, results.protocol.list_length)
    else:
        print("The probe has too few rows to compare members, so predictions stay near the baseline.")
    if results.questions:
        _print_questions(results.questions)
    if results.lists and results.lists.leaderboard[0].probe_ndcg is not None:
        print(f"\nLists, tuned for {results.lists.question_words}. A higher figure is better.\n")
        _print_leaderboard(results.lists.leaderboard, results.protocol.list_length)
    if results.targets:
        print()
        _print_targets(results.targets)
    _print_remarks(results)
    saved = "" if results.runs or not results.served else f", with {results.served!r} as its model"
    say(f"The run is in {run.folder}{saved}. `ensemble report {run.folder}` shows it as a page.")
    if not run.succeeded:
        raise typer.Exit(1)
