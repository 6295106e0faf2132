"""The link resolver and the overlay's edits, held against the kernel on random trees."""

import errno
import os
import random
import shutil
import stat

import pytest

from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.fs.overlay import OverlayFS

NAMES = "abcd"


def some_path(chance, top):
    parts = chance.choices([*NAMES * 3, "..", ".", ""], k=chance.randint(1, 4))
    return f"{top}/" + "/".join(parts)


def some_target(chance, top):
    path = some_path(chance, top)
    return path if chance.random() < 0.4 else path[len(top) :].lstrip("/") or "."


def grow(chance, top):
    """Folders, files, and links of every kind: absolute, dangling, climbing and looping."""
    folders = [top]
    for number in range(24):
        path = f"{chance.choice(folders)}/{chance.choice(NAMES)}"
        kind = chance.choice(["folder", "folder", "file", "link", "link"])
        if os.path.lexists(path):
            continue
        if kind == "folder":
            os.mkdir(path)
            folders.append(path)
        elif kind == "file":
            with open(path, "w") as file:
                file.write(str(number))
        else:
            os.symlink(some_target(chance, top), path)
    return folders


def answer(ask, path):
    try:
        return ask(path)
    except OSError as error:
        return errno.errorcode[error.errno]


def by_kernel(path):
    def read(path):
        if os.path.isdir(path):
            return sorted(os.listdir(path))
        with open(path, "rb") as file:
            return file.read()

    kinds = [lambda p, ask=ask: stat.S_IFMT(ask(p).st_mode) for ask in (os.stat, os.lstat)]
    real = os.path.exists(path) and os.path.realpath(path)
    return [*(answer(ask, path) for ask in (*kinds, os.readlink, read)), real]


def by_resolver(fs, path):
    def read(path):
        return fs.names(path) if fs.is_dir(path) else fs.read(path)

    kinds = [lambda p, ask=ask: stat.S_IFMT(ask(p).mode) for ask in (fs.stat, fs.lstat)]
    real = fs.exists(path) and fs.real(path)
    return [*(answer(ask, path) for ask in (*kinds, fs.readlink, read)), real]


@pytest.fixture
def top(tmp_path):
    """So deep that no path climbs to a folder that other tests write in."""
    (folder := tmp_path.resolve().joinpath(*"x" * 30)).mkdir(parents=True)
    return str(folder)


def test_every_path_resolves_as_the_kernel_resolves_it(top):
    seen = set()
    for seed in range(10):
        chance = random.Random(seed)
        os.mkdir(tree := f"{top}/{seed}")
        grow(chance, tree)
        systems = RootedFS("/"), OverlayFS(LOCAL), LOCAL
        for path in (some_path(chance, tree) for _ in range(60)):
            expected = by_kernel(path)
            assert [by_resolver(fs, path) for fs in systems] == [expected] * 3, (seed, path)
            seen.add(expected[0])
    assert seen == {stat.S_IFDIR, stat.S_IFREG, "ENOENT", "ENOTDIR", "ELOOP"}


@pytest.mark.parametrize("seed", range(10))
def test_edits_of_an_overlay_come_to_the_same_as_on_disk(top, seed):
    chance, tree = random.Random(seed), f"{top}/tree"
    os.mkdir(tree)
    folders = grow(chance, tree)
    shutil.copytree(tree, f"{top}/before", symlinks=True)
    fs = OverlayFS(LOCAL)
    fs.mount(tree, LOCAL, f"{top}/before")
    for _ in range(8):
        folder = chance.choice(folders)
        path, kind = f"{folder}/{chance.choice(NAMES)}", chance.choice(["file", "link", "remove"])
        if os.path.realpath(folder) != folder or not os.path.isdir(folder):
            continue
        if os.path.lexists(path):
            is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
            (shutil.rmtree if is_folder else os.unlink)(path)
            if kind == "remove":
                fs.remove(path)
        if kind == "file":
            fs.write(path, b"new")
            with open(path, "wb") as file:
                file.write(b"new")
        elif kind == "link":
            fs.link(path, target := some_target(chance, tree))
            os.symlink(target, path)
        for each in (path, folder, *(some_path(chance, tree) for _ in range(15))):
            assert by_resolver(fs, each) == by_kernel(each), each


@pytest.mark.parametrize(("links", "result"), [(40, b"end"), (41, "ELOOP")])
def test_the_longest_chain_of_links_is_the_kernels(tmp_path, links, result):
    folder = tmp_path.resolve()
    (folder / "0").write_text("end")
    for number in range(links):
        (folder / str(number + 1)).symlink_to(str(number))

    assert answer(LOCAL.read, f"{folder}/{links}") == result
    assert answer(RootedFS(str(folder)).read, f"/{links}") == result
