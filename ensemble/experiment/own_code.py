"""Loading users' own models: from a file that an experiment names, from a class, or from a saved model."""

import contextlib
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble.errors import InputError, described_error
from ensemble.storage.bundles import digest
from members.registry import OwnEntry, UnknownMemberError, find_member, is_own, register

if TYPE_CHECKING:
    from ensemble.experiment.schema import Experiment, MemberSpec

_CLASS_NUMBER = re.compile(rb"\x8c [0-9a-f]{32}")  # cloudpickle gives each class a random one
_NEVER_THE_USERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


def _users_modules(given: type) -> list[types.ModuleType]:
    """The class's own module and those that lie beside it, unless it is part of an installed package."""
    home = getattr(sys.modules.get(given.__module__), "__file__", None)
    if home is None or home.startswith(_NEVER_THE_USERS):
        return []
    beside = []
    for name, module in list(sys.modules.items()):
        file = str(vars(module).get("__file__")) if isinstance(module, types.ModuleType) else ""
        is_ours = name.partition(".")[0] in ("ensemble", "blend", "members")
        if file.startswith(str(Path(home).parent)) and not file.startswith(_NEVER_THE_USERS) and not is_ours:
            beside.append(module)
    return [module for module in beside if sys.modules.get(module.__name__) is module]


def _pickled(given: type) -> bytes:
    """With the user's own code in it, so that a worker needs none of their files."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    modules = {module for module in _users_modules(given) if module.__name__ not in already}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(given))
    except Exception as error:
        raise InputError(f"{given.__name__} cannot be sent to workers: {described_error(error)}") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _entry(given: Any, label: str, source: str | None, name: str | None = None) -> OwnEntry:
    if not isinstance(given, type):
        raise InputError(f"a model is a member's name or a class, and {label} is a {type(given).__name__}")
    pickled = _pickled(given)
    version = digest(np.frombuffer(_CLASS_NUMBER.sub(b"", pickled), np.uint8), source)
    name = name or f"{label}@{(version if source is None else digest(source))[:8]}"
    entry = OwnEntry(name, name, given=given, pickled=pickled, version=version, source=source)
    try:
        _ = entry.member_class
    except ValueError as error:
        raise InputError(str(error)) from None
    return entry


@contextlib.contextmanager
def _running(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} cannot be loaded: {described_error(error)}") from None


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The file may import those beside it. They are forgotten afterwards, so that an edit to one counts next time."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            file = getattr(sys.modules[name], "__file__", None)
            if file and Path(file).parent == folder:
                del sys.modules[name]


def _class_in(source: str, path: Path, class_name: str) -> Any:
    module = types.ModuleType(f"own_model_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _running(path.name):
        exec(compile(source, path, "exec"), vars(module))
    if not hasattr(module, class_name):
        raise InputError(f"{path.name} has no class {class_name!r}")
    return getattr(module, class_name)


def _imported(name: str) -> Any:
    with _running(name):
        return resolve_name(name.partition("@")[0])


def _load(name: str) -> None:
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        return register(_entry(_imported(name), name.partition("@")[0], None), name)
    from importlib.util import decode_source

    path = Path(file)
    with _running(path.name):
        source = decode_source(path.read_bytes())
    with _importing_from(path.parent):
        register(_entry(_class_in(source, path, class_name), f"{path.name}:{class_name}", source), name)


def register_class(given: Any) -> str:
    """Gives the name by which an experiment can then refer to it."""
    label = f"{given.__module__}:{given.__qualname__}" if isinstance(given, type) else repr(given)
    entry = _entry(given, label, None)
    register(entry)
    return entry.name


def with_classes_named(content: Any) -> tuple[Any, list[str]]:
    """An experiment's keys with a name in place of each class, and those names."""
    if not isinstance(content, Mapping) or not isinstance(content.get("members"), Mapping):
        return content, []
    lists, names = with_classes_named(content.get("lists"))
    members = {}
    for member, spec in content["members"].items():
        spec = {"model": spec} if isinstance(spec, type) else spec
        if isinstance(spec, Mapping) and isinstance(spec.get("model"), type):
            names.append(register_class(spec["model"]))
            spec = {**spec, "model": names[-1]}
        members[member] = spec
    return {**content, "members": members} | ({"lists": lists} if lists else {}), names


def with_code_paths(experiment: "Experiment", change: Callable[[str, str], str]) -> "Experiment":
    """The path of every file of code replaced by `change(key, path)`."""

    def changed(name: str, spec: "MemberSpec") -> "MemberSpec":
        file, _, class_name = spec.model.rpartition(":")
        if not file.endswith(".py"):
            return spec
        return spec.model_copy(update={"model": f"{change(f'members.{name}.model', file)}:{class_name}"})

    def with_members(owner: Any) -> Any:
        members = {name: changed(name, spec) for name, spec in owner.members.items()}
        return owner if members == owner.members else owner.model_copy(update={"members": members})

    if not isinstance(experiment.lists, bool):
        experiment = experiment.model_copy(update={"lists": with_members(experiment.lists)})
    return with_members(experiment)


def load_own_models(experiment: "Experiment", allow_code: bool, given_classes: list[str]) -> None:
    """An experiment may come from a stranger, so the code that it names runs only if that is allowed."""
    members = [*experiment.members.items(), *getattr(experiment.lists, "members", {}).items()]
    to_load = {spec.model: name for name, spec in members if is_own(spec.model) and spec.model not in given_classes}
    for model, name in to_load.items():
        if not allow_code:
            raise InputError(
                f"members.{name} would run the Python code in {model}. If you trust it, give --allow-code "
                "(allow_code=True)"
            )
        _load(model)


def load_stored_model(name: str, source: str | None, allow_code: bool) -> None:
    """For a saved model's member. One that this process has loaded already needs no permission."""
    with contextlib.suppress(UnknownMemberError):
        find_member(name)
        return
    label = name.partition("@")[0]
    if not allow_code:
        raise InputError(
            f"the model needs the Python code of {label}. If you trust it, give --allow-code (allow_code=True)"
        )
    file, _, class_name = label.rpartition(":")
    given = _imported(label) if source is None else _class_in(source, Path(file), class_name)
    register(_entry(given, label, source, name))
