"""Which files below a folder git would ignore."""

import logging
import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from searchlab.files import expand_home

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

log = logging.getLogger(__name__)

# Inside one of git's hooks, these would point every question at that hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class _Rules(NamedTuple):
    folder: Path  # which the patterns start from
    spec: "GitIgnoreSpec"


class GitIgnore:
    """The rules also hold where there is no repository, as in an unpacked archive of one."""

    def __init__(self, root: Path, warns: bool = True) -> None:
        self._root = root
        self._warns = warns
        self._rules = cache(self._read_rules)
        self._matches_folder = cache(lambda folder: self._matches(folder, True))
        self._covers = cache(lambda path: not _is_repository(path) and self._matches_folder(path))
        self._tracked = cache(self._read_tracked)

    def ignores(self, path: Path, is_folder: bool) -> bool:
        """A tracked file is never ignored, nor are the folders that lead to one."""
        matches = self._matches_folder(path) if is_folder else self._matches(path, False)
        return matches and str(path) not in self._tracked(path.parent)

    def _matches(self, path: Path, is_folder: bool) -> bool:
        if path == self._root:
            return False
        folder = path.parent
        return self._covers(folder) or _decide(path, is_folder, self._rules(folder))

    def _read_rules(self, folder: Path) -> list[_Rules]:
        """Those that hold for a folder's entries, the weakest first."""
        above = _rules_above(folder) if folder == self._root else self._rules(folder.parent)
        return above + _rules_in(folder)

    def _read_tracked(self, folder: Path) -> set[str]:
        if folder != self._root and not _is_repository(folder):
            return self._tracked(folder.parent)
        listing = _git(folder, "ls-files", "-z")
        if listing is None and self._warns and any(map(_is_repository, (folder, *folder.parents))):
            log.warning(
                "git cannot list the tracked files of %s, so all that match an ignore pattern are "
                "left out; `git status` there says why.",
                folder,
            )
        names, prefix = set(_names(listing)), str(folder).rstrip("/")
        for name in list(names):  # As strings, since making a Path of each would take seconds.
            while (name := name.rpartition("/")[0]) and name not in names:
                names.add(name)
        return {f"{prefix}/{name}" for name in names}


def removed_by_git(folder: Path) -> set[str]:
    """The files below a folder that the last few checkouts or commits have taken away."""

    def files_at(revision: str) -> list[str]:
        return _names(_git(folder, "ls-tree", "-r", "-z", "--name-only", revision))

    earlier = {name for back in (1, 2, 3) for name in files_at(f"HEAD@{{{back}}}")}
    return earlier.difference(files_at("HEAD"))


def _names(listing: str | None) -> list[str]:
    return [name for name in (listing or "").split("\0") if name]


def _rules_above(root: Path) -> list[_Rules]:
    """Those of the repository around a folder, unless they ignore the very folder asked for."""
    if _is_repository(root):
        return []
    rules: list[_Rules] = []
    for depth, folder in enumerate(root.parents):
        if _is_repository(folder):
            for step in reversed(root.parents[: depth + 1]):
                rules += _rules_in(step)
            if not _decide(root, True, rules):
                return rules
            break
    return [_read(_global_file(root), root)]


def _rules_in(folder: Path) -> list[_Rules]:
    files = [folder / ".gitignore"]
    if _is_repository(folder):
        # A worktree or a submodule keeps this file elsewhere.
        exclude = _git(folder, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
        files = [_global_file(folder), folder / exclude, *files]
    return [rules for file in files if (rules := _read(file, folder)).spec.patterns]


def _global_file(folder: Path) -> Path:
    named = _git(folder, "config", "--type=path", "core.excludesFile")
    settings = expand_home(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return folder / named if named else settings / "git/ignore"


def _read(file: Path, folder: Path) -> _Rules:
    from pathspec import GitIgnoreSpec  # A source that is no folder is spared this.

    patterns: list[Any] = []
    with suppress(OSError):
        for line in file.read_text("utf-8-sig", "surrogateescape").splitlines():
            with suppress(ValueError):  # As in git, a malformed pattern matches nothing.
                patterns += GitIgnoreSpec.from_lines([line]).patterns
    return _Rules(folder, GitIgnoreSpec(patterns))


def _decide(path: Path, is_folder: bool, rules: list[_Rules]) -> bool:
    """The nearest file with a pattern that matches decides."""
    for folder, spec in reversed(rules):
        name = str(path)[len(str(folder)) :].lstrip("/")  # `relative_to` is slower than the match.
        verdict = spec.check_file(name + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _git(folder: Path, *arguments: str) -> str | None:
    """None where git is missing or has no answer, as in another user's repository."""
    try:
        answer = subprocess.run(
            # A repository's own settings could name a program for git to run as its monitor.
            ["git", "-C", folder, "-c", "core.fsmonitor=", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            env={name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES},
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(answer.stdout).removesuffix("\n")
