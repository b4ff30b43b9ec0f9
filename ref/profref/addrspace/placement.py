"""Which load of the binary each sample ran in."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from profref.addrspace import mappings
from profref.addrspace.processes import Process, Processes
from profref.diagnostics import Diagnostics, Drop
from profref.formats.trace import Trace
from profref.model.excerpt import Excerpt
from profref.model.extents import Extent
from profref.model.layout import Layout
from profref.model.trace import Comm, Event, Exit, Fork, Lost, Mmap, Sample

PlacedSample = tuple[Sample, int]
"""A sample, and the bias of the load that it ran in."""

_NAMES_LISTED = 12


def rebase(
    trace: Trace,
    layout: Layout,
    diagnostics: Diagnostics,
    *,
    pid: int | None = None,
    kernel: bool = False,
    bias: int | None = None,
    on_mmap: Callable[[Mmap], None] | None = None,
) -> Iterator[PlacedSample]:
    """Each sample that may have run in the binary, with its bias. The rest count as dropped."""
    placer = Placer(trace, layout, diagnostics, pid, kernel, bias)
    return placer.samples(on_mmap)


def code_addresses(sample: Sample) -> Iterator[int]:
    """The addresses that a sample saw running, newest first."""
    if sample.ip is not None:
        yield sample.ip
    yield from sample.stack[:1]
    for branch in sample.branches:
        yield branch.target
        yield branch.source


@dataclass
class Placer:
    """Follows a trace's events in order, and places its samples as they come."""

    trace: Trace
    layout: Layout
    diagnostics: Diagnostics
    pid: int | None = None
    """The one process to keep."""
    kernel: bool = False
    """The binary is a kernel or a module: it is in every process, at one address."""
    bias: int | None = None
    """Applies to every sample, whatever the mmap records say."""

    def __post_init__(self) -> None:
        self.kernel |= self.layout.module is not None
        self.processes = Processes()
        self.excerpt = self.diagnostics.excerpt = Excerpt()
        self.mapped = False
        """Whether an mmap record has matched the binary."""
        self._kernel_bias = 0
        self._preferred = self.code_at(0)
        self._other_names: dict[str, None] = {}
        self._other_build: Mmap | None = None
        self._held_back: Counter[Sample] = Counter()
        self._warned = False

    def samples(self, on_mmap: Callable[[Mmap], None] | None = None) -> Iterator[PlacedSample]:
        """Read the whole trace."""
        for event in self.trace:
            if isinstance(event, Sample):
                found = self.place(event)
                if found is not None:
                    yield event, found
            else:
                if on_mmap and isinstance(event, Mmap):
                    on_mmap(event)
                self.apply(event)
        yield from self.finish()

    def apply(self, event: Event) -> None:
        """Take in an event that is not a sample."""
        self.excerpt.records.append(event)
        match event:
            case Mmap(executable=True) if self.bias is None:
                self._map(event)
            case Fork():
                self.processes.fork(event.pid, event.parent)
                if event.pid == self.pid and self.processes[event.pid].load:
                    self._mark_mapped()
            case Comm(by_exec=True):
                self.processes.exec(event.pid)
            case Exit():
                self.processes.exit(event.pid)
            case Lost():
                self.diagnostics.account.tallies["lost-records"] += event.records

    def place(self, sample: Sample) -> int | None:
        """The sample's bias. None if it was dropped, or is held back until `finish`."""
        found = self.locate(sample)
        self.excerpt.add(sample, None if isinstance(found, Drop) else found)
        if isinstance(found, Drop):
            self.diagnostics.account.dropped[found] += sample.weight
            return None
        if not self.mapped and self.bias is None:
            if any(None in self.processes.biases_at(a) for a in self._preferred_in(sample)):
                # Another file is mapped there. That is the binary, renamed, unless the
                # binary's own mmap record is still to come.
                self._held_back[sample._replace(weight=1, place=0)] += sample.weight
                return None
            self._warn_no_mmap()
        return found

    def locate(self, sample: Sample) -> int | Drop:
        """The sample's bias, given the events so far, or why it has none."""
        if (found := self.locate_process(sample.pid)) is not None:
            return found
        if not self.mapped and self.layout.module:
            return Drop.OUTSIDE_BINARY  # A module has no preferred address.
        if not self.mapped:
            return 0 if any(True for _ in self._preferred_in(sample)) else Drop.OUTSIDE_BINARY
        process = None if sample.pid is None else self.processes.by_pid.get(sample.pid)
        return self._locate_by_address(sample, process)

    def locate_process(self, pid: int | None) -> int | Drop | None:
        """Likewise for every sample of a process. None if that depends on their addresses."""
        if self.pid is not None and pid not in (None, self.pid):
            return Drop.OTHER_PID
        if self.bias is not None:
            return self.bias
        if not self.mapped:
            return None
        if self.kernel:
            return self._kernel_bias
        process = None if pid is None else self.processes.by_pid.get(pid)
        if process and process.load:
            return process.load.bias
        return Drop.OTHER_PROCESS if process and process.fully_known else None

    def finish(self) -> Iterator[PlacedSample]:
        """At the end of the trace: what was held back, or why nothing can be."""
        if lost := self.diagnostics.account.tallies["lost-records"]:
            self.diagnostics.warn("lost-records", f"perf lost {lost} records while recording")
        if self.mapped or self.bias is not None:
            return
        if self._other_build:
            raise self._wrong_build_error(self._other_build)
        if self.layout.module:
            raise self.trace.error(
                0,
                f"no mmap record says where the module {self.layout.module} was loaded",
                "load it before perf starts, record as a user who may see kernel addresses, and "
                "print the trace with --show-mmap-events",
                code="no-module-mmap",
            )
        if self.kernel:
            raise self.trace.error(
                0,
                "Kernel is requested, but no kernel is found in mmap events.",
                "print the trace with --show-mmap-events, as a user who may see kernel addresses",
                code="no-kernel-mmap",
                llvm_says="Kernel is requested, but no kernel is found in mmap events.",
            )
        self._warn_no_mmap()
        if names := list(self._other_names):
            listed = ", ".join(names[:_NAMES_LISTED]) + (", ..." * (len(names) > _NAMES_LISTED))
            self.diagnostics.warn("other-names", f"The files that the trace maps are: {listed}")
        for sample, weight in self._held_back.items():
            yield sample._replace(weight=weight), 0

    def _locate_by_address(self, sample: Sample, process: Process | None) -> int | Drop:
        """For a sample with no pid, or with one whose `fork` the trace does not show."""
        for address in code_addresses(sample):
            biases = self.processes.biases_at(address)
            if not biases - {None}:
                continue
            if process and process.has_code_at(address):
                return Drop.OTHER_PROCESS
            if len(biases) > 1:
                return Drop.AMBIGUOUS_PROCESS
            (bias,) = biases
            assert bias is not None
            if self.pid is not None:
                wanted = self.processes[self.pid].load
                if not wanted or wanted.bias != bias:
                    return Drop.OTHER_PID
            return bias
        return Drop.OUTSIDE_BINARY

    def _map(self, mapping: Mmap) -> None:
        if not self._is_binary(mapping):
            self._map_other_file(mapping)
        elif self.kernel:
            if not mappings.is_hidden(mapping):
                self._kernel_bias = mappings.kernel_bias(mapping, self.layout)
                self._mark_mapped()
        else:
            process = self.processes[mapping.pid]
            load = self._load_after(mapping, process)
            self.processes.map_binary(mapping.pid, load, self.code_at(load.bias))
            if self.pid in (None, mapping.pid):
                self._mark_mapped()

    def _is_binary(self, mapping: Mmap) -> bool:
        if mapping.path.startswith(mappings.KERNEL_NAME) and not self.kernel:
            return False
        if self.is_other_build(mapping):
            self._other_build = mapping
        return mappings.is_of(mapping, self.layout, kernel=self.kernel)

    def is_other_build(self, mapping: Mmap) -> bool:
        named = mappings.is_named(mapping, self.layout, kernel=self.kernel)
        return named and mappings.build_ids_agree(mapping, self.layout) is False

    def _map_other_file(self, mapping: Mmap) -> None:
        if not mappings.is_anonymous(mapping) and not mapping.path.startswith("[kernel."):
            self._other_names[mappings.file_name(mapping)] = None
            extent = Extent(mapping.start, mapping.start + mapping.size)
            self.processes.map_other_file(mapping.pid, extent)

    def _load_after(self, mapping: Mmap, process: Process) -> mappings.Load:
        try:
            return mappings.load_after(mapping, process.load, self.layout)
        except mappings.InconsistentMappingError as error:
            raise self.trace.error(
                mapping.place,
                f"{error}: process {mapping.pid} maps file offset {mapping.file_offset:#x} "
                f"of {mapping.path} at {mapping.start:#x}",
                "the binary's segments do not fit this trace; pass the build that was recorded",
                code="inconsistent-mmap",
                llvm_says=str(error),
            ) from None

    def _mark_mapped(self) -> None:
        self.mapped = self.excerpt.mapped = True
        if self._held_back:
            self.diagnostics.account.dropped[Drop.OTHER_PROCESS] += self._held_back.total()
            self._held_back.clear()

    def code_at(self, bias: int) -> list[Extent]:
        return [
            Extent(segment.address + bias, segment.address + segment.memory_size + bias, bias)
            for segment in self.layout.code_segments
        ]

    def _preferred_in(self, sample: Sample) -> Iterator[int]:
        """The sample's addresses that are code if the binary is at its preferred address."""
        for address in code_addresses(sample):
            for start, end, _ in self._preferred:
                if start <= address < end:
                    yield address

    def _warn_no_mmap(self) -> None:
        if not self._warned:
            self._warned = True
            self.diagnostics.warn(
                "no-mmap",
                f"No relevant mmap event is matched for {self.layout.names[0]}, will use "
                f"preferred address ({self.layout.base:#x}) as the base loading address!",
            )

    def _wrong_build_error(self, mapping: Mmap) -> Exception:
        recorded, ours = mapping.build_id or b"", self.layout.build_id or b""
        return self.trace.error(
            mapping.place,
            f"{mapping.path} was recorded with build id {recorded.hex()}, "
            f"but {self.layout.names[0]} has build id {ours.hex()}",
            "pass the build that was recorded, or record this one",
            code="wrong-build-id",
        )
