"""Reading and writing experiment files. Reading runs no code and cannot be made to expand without bound."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import yaml
from charset_normalizer import from_bytes

from ensemble.data.named import NAMES
from ensemble.errors import InputError
from ensemble.experiment.own_code import load_own_models, with_classes_named, with_code_paths
from ensemble.experiment.plan import make_plan
from ensemble.experiment.schema import Experiment, ListsSpec, OtherFile
from ensemble.validation import checking, naming

RUN_PLACEHOLDER = "{run}"  # in the path of a column, for the name of each fold or seed

_MOST_BYTES = 2**20
_MOST_VALUES = 200_000  # with every alias written out
_NETFLIX_PROBES = ("probe10", "all")


def shipped_folder() -> Path:
    """The project's `experiments` folder: inside the package when installed from a wheel."""
    packaged = Path(__file__).parent / "shipped"
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "experiments"


def _check_nodes(root: yaml.Node) -> None:
    waiting, characters = [root], 0
    for _ in range(_MOST_VALUES):
        if not waiting:
            return
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode) and (characters := characters + len(node.value)) > 8 * _MOST_BYTES:
            raise InputError("its aliases expand to more than 8 MiB of text")
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        raise InputError(f"line {key.start_mark.line + 1}: the key {key.value!r} is there twice")
                    seen.add(key.value)
                waiting += [key, value]
        if len(waiting) > _MOST_VALUES:
            break
    raise InputError(f"its aliases expand to more than {_MOST_VALUES:,} values")


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            raw = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if len(raw) > _MOST_BYTES:
        raise InputError("an experiment file is at most 1 MiB")
    try:
        loader = yaml.SafeLoader(str(from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or ""))
        root = loader.get_single_node()
        if root is None:
            raise InputError("it is empty, or not text")
        _check_nodes(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{place}not valid YAML: {error.problem}") from None
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def with_paths(experiment: Experiment, change: Callable[[str, str], str]) -> Experiment:
    """Every path in it replaced by `change(key, path)`."""

    def changed(within: str, spec: Any, keys: tuple[str, ...]) -> Any:
        paths = {key: getattr(spec, key) for key in keys if getattr(spec, key) not in _NETFLIX_PROBES}
        single = {key: change(f"{within}.{key}", path) for key, path in paths.items() if isinstance(path, str)}
        lists = {
            key: [change(f"{within}.{key}", p) for p in path] for key, path in paths.items() if isinstance(path, list)
        }
        return spec.model_copy(update=single | lists)

    data = experiment.data and changed("data", experiment.data, ("ratings", *get_args(OtherFile)))
    columns = {
        name: changed(f"columns.{name}", spec, ("probe", "qualifying")) for name, spec in experiment.columns.items()
    }
    return with_code_paths(experiment.model_copy(update={"data": data, "columns": columns}), change)


def parse_experiment(content: Any, folder: Path, allow_code: bool = False) -> Experiment:
    """Check all that can be checked without the ratings. Paths become absolute, and users' own models are loaded."""

    def existing(key: str, path: str) -> str:
        whole = folder / Path(path).expanduser()
        if key.startswith("columns.") and RUN_PLACEHOLDER in path:
            return str(whole.resolve())
        if not whole.exists():
            hint = f"; the named data sets are {', '.join(NAMES)}" if key == "data.ratings" and not whole.suffix else ""
            raise InputError(f"{key}: there is no file {whole}{hint}")
        return str(whole.resolve())

    content, given_classes = with_classes_named(content)
    with checking(Experiment):
        experiment = Experiment.model_validate(content)
    experiment = with_code_paths(experiment, existing)
    load_own_models(experiment, allow_code, given_classes)
    if not experiment.preset:
        make_plan(experiment)
    if isinstance(experiment.lists, ListsSpec):
        with naming("lists"):
            make_plan(experiment.for_lists())
    return with_paths(experiment, existing)


def load_experiment(path: Path, allow_code: bool = False) -> Experiment:
    """A shipped experiment can be named without its folder and ending, as in `quickstart`."""
    shipped = shipped_folder() / f"{path.name}.yaml"
    path = shipped if not path.is_file() and len(path.parts) == 1 and shipped.is_file() else path
    with naming(path):
        experiment = parse_experiment(read_yaml(path), path.parent, allow_code)
    return experiment if experiment.title else experiment.model_copy(update={"title": path.stem})


def experiment_text(experiment: Experiment, folder: Path) -> str:
    """As a file in `folder`, with paths relative to it."""
    relative = with_paths(experiment, lambda _, path: os.path.relpath(path, folder.resolve()))
    # Beside a preset, a key counts even at its default, since it overrules the preset's.
    keys = relative.model_dump(
        mode="json", exclude_defaults=not experiment.preset, exclude_unset=bool(experiment.preset)
    )
    content = {"format": experiment.format} | keys
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
