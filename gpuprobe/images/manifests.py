"""From an index or a `docker save` manifest to the parts of the one image that is wanted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuprobe.formats.documents import decode
from gpuprobe.images.config import Document, field, items, parse, platform_of
from gpuprobe.images.platforms import Choice, Platform
from gpuprobe.images.stores import FileStore, Part, Store, content, document, naming
from gpuprobe.model.errors import InputError, LimitError, PlatformError, UnsupportedInputError
from gpuprobe.model.phrases import some

_MOST_MANIFESTS = 1000
_DEEPEST_INDEX = 8
_TAGS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_CONFIGS = ("", "application/vnd.oci.image.config", "application/vnd.docker.container.image")
_NAMED_BY_DIGEST = re.compile(r"blobs/(sha256)/([0-9a-f]{64})|(?:(sha256):)?([0-9a-f]{64})\.json")


class Parts(NamedTuple):
    """What one image is made of."""

    config: Part
    layers: tuple[Part, ...]


class _Candidate(NamedTuple):
    """An image among several."""

    tags: tuple[str, ...]
    platform: Platform | None
    source: Part | Parts
    """Its manifest, unless that had to be read to learn its platform."""
    present: bool = True


def in_archive(store: FileStore, choice: Choice) -> Parts:
    """Docker's `index.json` has lacked images and layers, so its `manifest.json` comes first. That
    lists one platform of an image, though, where the index may have more."""
    indexed = store.has(index := Part("", path="index.json"))
    if store.has(Part("", path="manifest.json")):
        candidates = list(_saved(store))
        fits = any(each.platform and choice.platform.accepts(each.platform) for each in candidates)
        if not indexed or (candidates and (fits or not choice.insisted)):
            return _parts(store, _chosen(candidates, choice))
    return in_index(store, index, choice)


def in_index(store: Store, top: Part, choice: Choice) -> Parts:
    """`top` is an index or a manifest."""
    return _parts(store, _chosen(list(_Indexes(store, choice.tag).below(top)), choice))


def _saved(store: FileStore) -> Iterator[_Candidate]:
    with naming("manifest.json"):
        text = decode(content(store, Part("", path="manifest.json")))
        entries = items(parse(f'{{"images": {text}}}'.encode(errors="replace")), "images", dict)
        if len(entries) > _MOST_MANIFESTS:
            raise LimitError(f"lists more images than the limit, {_MOST_MANIFESTS:,}")
        listed = [
            (items(each, "RepoTags", str), field(each, "Config", str), items(each, "Layers", str))
            for each in entries
        ]
    for tags, config, layers in listed:
        parts = Parts(_named(config), tuple(map(_named, layers)))
        yield _Candidate(tuple(tags), _platform(store, parts), parts)


def _named(path: str) -> Part:
    found = _NAMED_BY_DIGEST.fullmatch(path)
    return Part(f"sha256:{found[2] or found[4]}" if found else "", path=path or "(no name)")


class _Indexes:
    """One walk through indexes that may nest."""

    def __init__(self, store: Store, tag: str) -> None:
        self._store, self._tag, self._count = store, tag, 0

    def below(self, part: Part, tags: tuple[str, ...] = (), depth: int = 0) -> Iterator[_Candidate]:
        with naming(f"the manifest {part}" if depth else str(part)):
            found = document(self._store, part, manifest=True)
            parts = None if "manifests" in found else _listed(found)
            entries = [_entry(each) for each in items(found, "manifests", dict)]
            self._count += len(entries)
            if self._count > _MOST_MANIFESTS or depth > _DEEPEST_INDEX:
                raise LimitError(f"lists more images than the limit, {_MOST_MANIFESTS:,}")
        if parts:
            yield _Candidate(tags, _platform(self._store, parts), parts)
        for inner, own_tags, platform in entries:
            names = tags or own_tags
            present = not isinstance(self._store, FileStore) or self._store.has(inner)
            nested = "index" in inner.media_type or "list" in inner.media_type
            unwanted = self._tag and not _has_tag(names, self._tag)
            if unwanted or (platform and not nested):
                yield _Candidate(names, platform, inner, present)
            else:
                yield from self.below(inner, names, depth + 1)


def _entry(descriptor: Document) -> tuple[Part, tuple[str, ...], Platform | None]:
    annotations = field(descriptor, "annotations", dict)
    tags = tuple(filter(None, (field(annotations, key, str) for key in _TAGS)))
    return Part.of(descriptor), tags, platform_of(field(descriptor, "platform", dict))


def _listed(manifest: Document) -> Parts | None:
    """None for an artifact, such as a signature or a Helm chart."""
    if "fsLayers" in manifest:
        raise UnsupportedInputError("has Docker's retired schema 1; pull it and push it again")
    config = Part.of(field(manifest, "config", dict))
    if config.media_type.partition(".v1")[0] not in _CONFIGS:
        return None
    return Parts(config, tuple(map(Part.of, items(manifest, "layers", dict))))


def _platform(store: Store, parts: Parts) -> Platform | None:
    with naming(f"the configuration {parts.config}"):
        return platform_of(document(store, parts.config))


def _parts(store: Store, candidate: _Candidate) -> Parts:
    if isinstance(part := candidate.source, Parts):
        return part
    with naming(f"the manifest {part}"):
        if parts := _listed(document(store, part, manifest=True)):
            return parts
        raise UnsupportedInputError("is of an artifact, not of a container image")


def _has_tag(tags: Sequence[str], wanted: str) -> bool:
    ends = (f"/{wanted}", f":{wanted}", f"/{wanted}:latest")
    return any(f"/{each}".endswith(ends) for each in tags)


def _chosen(candidates: list[_Candidate], choice: Choice) -> _Candidate:
    # buildx lists its attestations as unknown/unknown.
    images = [each for each in candidates if not (each.platform and each.platform.os == "unknown")]
    if not images:
        raise UnsupportedInputError("holds no container image")
    names = some(list(dict.fromkeys(each.tags[0][:100] for each in images if each.tags)), 8)
    if choice.tag and not (images := [each for each in images if _has_tag(each.tags, choice.tag)]):
        raise InputError(f"holds no image {choice.tag}; it has {names or 'no tag'}")
    # An index is often saved with the blobs of only one of its platforms.
    present = [each for each in images if each.present] or images
    fitting = [e for e in present if not e.platform or choice.platform.accepts(e.platform)]
    platforms = sorted({str(each.platform)[:60] for each in present})
    if not fitting and (choice.insisted or len(platforms) > 1):
        hint = "" if choice.insisted else "; give one as --platform"
        raise PlatformError(f"has no image for {choice.platform}, only {some(platforms, 8)}{hint}")
    fitting = fitting or present
    if len({each.tags for each in fitting}) > 1 and len({each.source for each in fitting}) > 1:
        raise InputError(f"holds several images ({names}); name one after a colon: PATH:TAG")
    exact = (
        each for each in fitting if each.platform and choice.platform.is_exactly(each.platform)
    )
    best = next(exact, fitting[0])
    if best.platform and best.platform.os != "linux":
        raise UnsupportedInputError(f"is for {best.platform}; gpuprobe checks Linux builds")
    return best
