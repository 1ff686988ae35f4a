"""Runs studies into one folder, and gives each of their targets and claims a verdict."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ensemble.errors import MissingDataError, TrainingError
from ensemble.paper import procedures, retraining
from ensemble.paper.findings import Findings
from ensemble.paper.procedures import Workplace
from ensemble.paper.study import Procedure, Study
from ensemble.paper.summary import markdown, notes_on
from ensemble.reporting import write_targets_report
from ensemble.running.run import Run
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.storage.files import write_text
from ensemble.storage.results import Failure, ReproductionResults, StudyResults, Verdict
from ensemble.storage.run_folder import REPORT, RESULTS, opened

_TITLE = "The papers, reproduced"
_PROCEDURES: dict[Procedure, Callable[[Study, Workplace], Findings]] = {
    "experiment": procedures.one_experiment,
    "runs": procedures.several_runs,
    "probe-reliability": procedures.probe_reliability,
    "tuning-steps": procedures.tuning_steps,
    "intra-training": retraining.intra_training,
    "held-back": retraining.held_back,
}


def _carry_out(study: Study, place: Workplace) -> Findings:
    try:
        return _PROCEDURES[study.procedure](study, place)
    except MissingDataError as error:
        return Findings(missing_data=str(error))
    except TrainingError as error:
        return Findings(failures=[Failure(name=study.title, reason=str(error))])


def _verdicts(study: Study, findings: Findings) -> list[Verdict]:
    rows = {row.name: row for row in findings.rows}
    verdicts = []
    for target in study.targets:
        why_not = findings.why_not_run(target.of, target.gain_over)
        verdicts.append(target.verdict(None, why_not) if why_not else target.check(rows))
    for claim in study.claims:
        why_not = findings.why_not_run(claim.of, claim.gain_over)
        verdicts.append(claim.not_run(why_not) if why_not else claim.check(findings.runs))
    return verdicts


def reproduce_studies(studies: Mapping[str, Study], out: Path, resources: Resources, progress: Progress) -> Run:
    """Each study gets a folder and a summary in Markdown. The results and the report cover them all."""
    results = ReproductionResults(title=_TITLE, studies=[], leaderboard=[], targets=[], failures=[])
    all_notes = []
    summaries = [f"{name}.md" for name in studies]
    with opened(out, [RESULTS, REPORT, *studies, *summaries]) as folder:
        for name, study in studies.items():
            progress.say(study.title)
            findings = _carry_out(study, Workplace(folder.claim(name), resources, progress))
            verdicts = _verdicts(study, findings)
            notes = notes_on(findings, verdicts)
            write_text(folder.claim(f"{name}.md"), markdown(study.title, verdicts, notes))
            results.studies.append(StudyResults(name=name, title=study.title, data=findings.data, notes=notes))
            results.leaderboard += [row.changed(study=name) for row in findings.rows]
            results.targets += [verdict.changed(study=name) for verdict in verdicts]
            results.failures += [failure.changed(study=name) for failure in findings.failures]
            all_notes += [f"{name}: {note}" for note in notes]
        write_targets_report(_TITLE, results.targets, folder.claim(REPORT), all_notes)
        write_text(folder.claim(RESULTS), results.text())
    return Run(out, results)
