"""The text of `--show-disassembly-only`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from profref.image.arch import Instruction, Kind
from profref.image.binary import Image
from profref.image.elf import Section
from profref.image.names import canonical_name
from profref.image.probes import Probe, ProbeKind, ProbeTable
from profref.image.symbols import STT_SECTION
from profref.model.profile import Frame, Location

_LOCATION_COLUMN = 40
_PROBE_KINDS = {
    ProbeKind.BLOCK: "Block",
    ProbeKind.INDIRECT_CALL: "IndirectCall",
    ProbeKind.DIRECT_CALL: "DirectCall",
}


def disassembly(
    image: Image,
    *,
    functions: Collection[str] = (),
    source_locations: bool = False,
    canonical_names: bool = False,
    probes: bool = False,
    intel_syntax: bool = False,
) -> Iterator[str]:
    """The listing's lines, without their ends. No `functions` means all of them."""
    table = ProbeTable([])
    if probes and image.probes:
        table = image.probes.everything()
        yield "Pseudo Probe Desc:"
        for descriptor in sorted(image.probes.descriptors, key=lambda d: d.guid):
            yield f"GUID: {descriptor.guid} Name: {descriptor.name}"
            yield f"Hash: {descriptor.checksum}"
    style = _Style(image, table, source_locations, canonical_names, probes, intel_syntax)
    yield from ("", f"Disassembly of {image.elf.path}:")
    for section in image.code.sections:
        bounds = f"[{section.address:#x}, {section.end:#x}]"
        yield from ("", f"Disassembly of section {section.name} {bounds}:", "")
        for name, start, end in _labels(image, section):
            name = style.name(name)
            if not functions or name in functions:
                yield f"<{name}>:"
                for instruction in image.code.sweep(section, start, end):
                    yield from style.lines(section, instruction)
                yield ""


def _labels(image: Image, section: Section) -> list[tuple[str, int, int]]:
    """Each symbol, by address and name, with the code up to the next."""
    twin = image.symbol_file.section(section.name) if image.stripped else section
    if twin is None or section.name == ".plt":
        return []
    labels = sorted(
        (address, symbol.name or (section.name if symbol.type == STT_SECTION else ""))
        for address in image.symbols.addresses_in(twin.number)
        for symbol in image.symbols.at(address)
        if symbol.section == twin.number and section.address <= address <= section.end
    )
    ends = [*(address for address, _ in labels[1:]), section.end]
    return [(name, start, end) for (start, name), end in zip(labels, ends, strict=False)]


@dataclass(frozen=True, slots=True)
class _Style:
    image: Image
    table: ProbeTable
    source_locations: bool
    canonical_names: bool
    probe_indexes: bool
    intel_syntax: bool

    def name(self, name: str) -> str:
        return canonical_name(name) if self.canonical_names else name

    def lines(self, section: Section, instruction: Instruction) -> Iterator[str]:
        address, text = instruction.address, "\t<unknown>"
        yield from map(_probe_line, self.table.at(address))
        if instruction.kind is not Kind.INVALID:
            data = self.image.code.bytes_at(section, address, instruction.size)
            architecture = self.image.code.architecture
            text = "\t" + architecture.text(data, address, intel_syntax=self.intel_syntax)
        if self.source_locations:
            frames = reversed(self.image.frames_at(address))
            text = text.ljust(_LOCATION_COLUMN) + " @ ".join(map(self._frame, frames))
        yield f"{address:8x}:{text}"

    def _frame(self, frame: Frame) -> str:
        location = frame.location
        if self.probe_indexes:  # A call's discriminator holds its probe's index, above 3 bits.
            location = Location(self.image.probe_marks.index(location.discriminator))
        return f"{self.name(frame.function)}:{location}"


def _probe_line(probe: Probe) -> str:
    text = f" [Probe]:\tFUNC: {probe.node.name} Index: {probe.index}  "
    if probe.discriminator:
        text += f"Discriminator: {probe.discriminator}  "
    text += f"Type: {_PROBE_KINDS[probe.kind]}  "
    callers, node = [], probe.node
    while node.parent:
        callers.append(f"{node.parent.name}:{node.call_site}")
        node = node.parent
    return text + ("Inlined: @ " + " @ ".join(reversed(callers)) if callers else "")
