"""Digests of the user's code that a module:Name reaches. The code is read, and never run.

A definition counts as reached once reached code mentions its name, in any module. That errs on
the side of noticing an edit.
"""

import ast
import functools
import hashlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

DIGITS = 16
_NOT_THE_USERS = {"her", "mpi_utils", "__main__", *sys.stdlib_module_names}
_REFERENCE = re.compile(r"([\w.]+):([\w./-]+)")  # as an entry point is written
_ALL = "*"  # with a module's name after it: any of its definitions may be looked up


class _Statement(NamedTuple):
    defines: set[str]  # empty if it is there for its effect, and so always counts
    mentions: set[str]
    imports: list[str]
    form: str
    is_import: bool = False


def code_digests(reference: str, *also_reached: str) -> dict[str, str]:
    """By module. Her, the standard library and installed libraries are left out."""
    module, _, name = reference.rpartition(":")
    target = getattr(reference, "target", None)
    if module == "__main__" and target is None:
        target = getattr(sys.modules[module], name, None)
    folders, files = [Path.cwd()], {}
    if module.endswith(".py") or os.sep in module:
        path = Path(os.path.realpath(os.path.expanduser(module))).with_suffix(".py")  # noqa: PTH111
        folders.append(path.parent)
        files = {path.stem: path} if path.is_file() else {}
    else:
        files = dict(_files_for(module, folders))
    if target and (module == "__main__" or "<" in name or module not in sys.modules):
        return {str(reference): _digest(forms)} if (forms := _own_methods(target)) else {}

    names, size = {*name.split("."), name, *also_reached}, -1
    followed: set[str] = set()
    while size < (size := len(names) + len(files)):
        reached = {one: _reached(one, path, names) for one, path in files.items()}
        for one, path in list(files.items()):
            names.update(*(statement.mentions for statement in reached[one]))
            # An import is run, with the effects of its module, whether or not it is used.
            run = [*reached[one], *(s for s in _statements_of(one, path) if s.is_import)]
            for imported in {module for s in run for module in s.imports} - followed:
                followed.add(imported)
                files = dict(_files_for(imported, folders)) | files
    return {one: _digest(s.form for s in reached[one]) for one in sorted(reached)}


def stamp_of(path: Path) -> tuple[int, ...]:
    """It changes with the file's content, so that it can be the key of a cache."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files_for(module: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """The user's files that importing it would run: its packages', and its own."""
    top, *rest = module.split(".")
    if top in _NOT_THE_USERS or not top.isidentifier():
        return
    spec = None
    with suppress(ValueError):  # of a module that was made in memory
        spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, list(map(str, folders)))
    if spec is None:
        return
    places = list(map(Path, spec.submodule_search_locations or ()))
    candidates = {top: [Path(spec.origin)] if spec.origin else []}
    for part in rest:
        places, top = [place / part for place in places], f"{top}.{part}"
        candidates[top] = [f for at in places for f in (at / "__init__.py", Path(f"{at}.py"))]
    for name, paths in candidates.items():
        if path := next(filter(_is_the_users, paths), None):
            yield name, path


def _is_the_users(path: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & {*path.parts}
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return path.suffix == ".py" and not (is_installed or is_standard) and os.access(path, os.R_OK)


def _reached(module: str, path: Path, names: set[str]) -> list[_Statement]:
    is_whole = _ALL + module.rpartition(".")[2] in names
    return [
        one
        for one in _statements_of(module, path)
        if is_whole or not one.defines or one.defines & names
    ]


def _statements_of(module: str, path: Path) -> list[_Statement]:
    return _parsed(module, path, stamp_of(path))


@functools.lru_cache(maxsize=4096)
def _parsed(module: str, path: Path, _stamp: object) -> list[_Statement]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return [_Statement(set(), set(), [], ascii(path.read_bytes()))]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports, others = [], []

    def described(node: ast.stmt, defines: set[str], is_import: bool = False) -> _Statement:
        mentions = {name for one in _walk(node) for name in _mentions(one, module)}
        modules = [name for one in _walk(node) for name in _imports(one, package)]
        return _Statement(defines, mentions, modules, _form(node), is_import)

    for node in filter(_matters, tree.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in list(node.names):  # one at a time, since only some may be reached
                node.names, bound = [alias], alias.asname or alias.name.partition(".")[0]
                for_effect = bound == "*" or (isinstance(node, ast.Import) and bound not in used)
                imports.append(described(node, set() if for_effect else {bound}, is_import=True))
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            others.append(described(node, _defines(node)))
    return sorted(imports, key=lambda one: one.form) + others


def _defines(node: ast.stmt) -> set[str]:
    match node:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            is_registered = any("regist" in ast.unparse(one) for one in node.decorator_list)
            return set() if is_registered else {node.name}
        case ast.Assign(value=ast.Call(func=called)) if "regist" in ast.unparse(called):
            return set()
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Expr(value=ast.Call() as call) if ast.unparse(call.func).endswith("register"):
            ids = [*call.args[:1], *(one.value for one in call.keywords if one.arg == "id")]
            texts = (str(one.value) for one in ids if isinstance(one, ast.Constant))
            return {text for text in texts if re.search(r"-v\d+$", text)}
    return set()


def _mentions(node: ast.AST, module: str) -> list[str]:
    match node:
        case ast.Name(id="globals" | "eval"):
            return [_ALL + module.rpartition(".")[2]]
        case ast.Call(func=ast.Name(id="getattr" | "vars"), args=[ast.Name(id=holder), *_]):
            return [_ALL + holder]
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return [name]
        case ast.Constant(value=str(text)):
            return [text, text.rpartition(":")[2]]
    return []


def _imports(node: ast.AST, package: str) -> list[str]:
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                return [f"{base}.{alias.name}" for alias in node.names]
        case ast.Constant(value=str(text)) if found := _REFERENCE.fullmatch(text):
            return [found[1]]
    return []


def _own_methods(target: Any) -> list[str]:
    """Of a class with no file of its own, as in a notebook. A function is its own method."""
    forms = []
    for member in vars(target).values() if inspect.isclass(target) else [target]:
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        with suppress(OSError, SyntaxError):
            if inspect.isfunction(function) and function.__module__ == target.__module__:
                source = inspect.getsource(function)
                forms.append(_form(ast.parse("if 1:\n" * source[0].isspace() + source)))
    return forms


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in filter(_matters, ast.iter_child_nodes(node)):
        yield from _walk(child)


def _matters(node: object) -> bool:
    """A docstring does not, nor the `pass` that it may stand in for."""
    is_remark = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not (is_remark or isinstance(node, ast.Pass))


def _form(node: object) -> str:
    """As `ast.dump`, but without the empty parts, in which versions of Python differ."""
    if isinstance(node, list):
        return f"[{','.join(map(_form, filter(_matters, node)))}]"
    if isinstance(node, ast.JoinedStr):
        return "f" + _form([one for one in node.values if getattr(one, "value", None) != ""])
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = ((name, _form(one)) for name, one in sorted(ast.iter_fields(node)) if name != "kind")
    filled = (f"{name}={form}" for name, form in fields if form not in ("None", "[]"))
    return f"{type(node).__name__}({','.join(filled)})"


def _digest(forms: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(forms).encode()).hexdigest()[:DIGITS]
