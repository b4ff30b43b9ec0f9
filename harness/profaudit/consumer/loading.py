"""Whether the consumer loads a profile's file, whole and as profref reads it."""

from pathlib import Path

from profaudit.consumer import syntax
from profaudit.consumer.obstacle import Consumer, Effect, Obstacle, UseCode
from profref.formats.detect import FileKind, kind_of
from profref.formats.forms import Form
from profref.formats.source import open_source

_SYNTAXES = {
    FileKind.TEXT_PROFILE: syntax.in_sample_text,
    FileKind.FDATA: syntax.in_fdata,
    FileKind.YAML: syntax.in_bolt_yaml,
}


def loading_obstacle(path: Path) -> Obstacle | None:
    """The first that the consumer meets, in a file that profref can read."""
    with open_source(path) as source:
        kind = kind_of(source.head)
        consumer = Consumer.BOLT if kind in (FileKind.FDATA, FileKind.YAML) else Consumer.CLANG
        if Form.COMPRESSED in source.forms:
            return Obstacle(UseCode.COMPRESSED, consumer, Effect.REFUSED)
        return _SYNTAXES[kind](source.read()) if kind in _SYNTAXES else None
