"""BOLT's profiles and perf2bolt's statistics as tables."""

from functools import partial

from profaudit.compare.sample_profile import property_entry
from profaudit.compare.table import Entry, Kind, Table
from profref.model.bolt_yaml import YamlProfile
from profref.model.fdata import BlockCount, BlockProfile, Edge, Fdata, Location, Statistics, Taken

_BLOCK_KINDS = {"exec": Kind.HEAD, "entry": Kind.TOTAL, "events": Kind.SAMPLES}


def fdata_table(fdata: Fdata) -> Table:
    table: Table = {}
    for edge, taken in fdata.branches.items():
        _add_taken(table, _edge_entry(Kind.EDGE, edge), taken)
    for edge, count in fdata.loads.items():
        table[_edge_entry(Kind.MEMORY, edge)] = count
    for location, count in fdata.hits.items():
        table[Entry(Kind.SAMPLES, location.name, str(location))] = count
    for event in fdata.events:
        table[Entry(Kind.PROPERTY, place=f"event {event}")] = 1
    return table | _properties(no_lbr=fdata.basic, boltedcollection=fdata.bolted)


def block_table(profile: BlockProfile) -> Table:
    table: Table = {}
    for key, taken in profile.counts.items():
        _add_taken(table, _block_entry(key), taken)
    return table | _properties(no_lbr=profile.basic, dfs_order=profile.depth_first)


def yaml_table(profile: YamlProfile) -> Table:
    """The counts, and all by which llvm-bolt matches them to code. Calls name callees by `fid`."""
    counts = profile.block_profile().counts
    counts = {key: taken for key, taken in counts.items() if key.offset is None}
    table = block_table(BlockProfile(counts, profile.basic, profile.depth_first))
    table[property_entry(f"hash function {profile.hash_function}")] = 1
    for function in profile.functions:
        name = function.name
        shape = {"fid": function.fid, "hash": function.hash, "nblocks": function.block_count}
        for number, block in function.blocks.items():
            at = f"block {number}"
            shape |= {f"{at} hash": block.hash, f"{at} insns": block.instructions}
            for (offset, callee, entry), taken in block.calls.items():
                target = f"fid {callee}" + f" entry {entry}" * bool(entry)
                _add_taken(table, Entry(Kind.EDGE, name, f"{at} at {offset:#x}", target), taken)
        table |= {Entry(Kind.CHECKSUM, name, place): value for place, value in shape.items()}
    return table | {Entry(Kind.PROPERTY, place=f"event {event}"): 1 for event in profile.events}


def shape_tables(ours: BlockProfile, theirs: BlockProfile) -> tuple[Table, Table]:
    """Where the two differ in what they say of the code. A hash that we lack is passed over."""
    pairs: dict[Entry, tuple[int, int]] = {}
    for name in ours.shapes.keys() & theirs.shapes.keys():
        right, found = ours.shapes[name], theirs.shapes[name]
        label = partial(Entry, Kind.CHECKSUM, name)
        pairs[label("block count")] = right.block_count, found.block_count
        if right.hash and ours.hash_function == theirs.hash_function:
            pairs[label("block and opcode hash")] = right.hash, found.hash
        if right.from_unknown is not None and found.from_unknown is not None:
            pairs[Entry(Kind.HEAD, name, "from [unknown]")] = right.from_unknown, found.from_unknown
        for number in right.blocks.keys() & found.blocks.keys():
            block, other = right.blocks[number], found.blocks[number]
            pairs[label(f"block {number} instructions")] = block.instructions, other.instructions
            if block.hash:
                pairs[label(f"block {number} hash")] = block.hash, other.hash
            for successor in other.idle_successors - block.successors:
                pairs[label(f"block {number} edge to block {successor}")] = 0, 1
    differing = {entry: pair for entry, pair in pairs.items() if pair[0] != pair[1]}
    return {e: pair[0] for e, pair in differing.items()}, {
        e: pair[1] for e, pair in differing.items()
    }


def statistics_table(statistics: Statistics) -> Table:
    return {Entry(Kind.STATISTIC, place=name): n for name, n in statistics._asdict().items()}


def entry_locations(entry: Entry) -> list[Location]:
    """The places that an entry of `fdata_table` names."""
    parts = (text.rpartition("+0x") for text in (entry.place, entry.target))
    return [Location(name, int(offset, 16)) for name, plus, offset in parts if plus]


def rests_on_control_flow(entry: Entry) -> bool:
    """Whether it takes the function's graph or its data to work out. Calls and loops do not."""
    if entry.kind is Kind.MEMORY or entry.place.startswith("block "):
        return True
    if entry.kind is not Kind.EDGE:
        return False
    source, target = entry_locations(entry)
    return source.name == target.name and source.offset < target.offset


def _edge_entry(kind: Kind, edge: Edge) -> Entry:
    return Entry(kind, edge.function, str(edge.source), str(edge.target))


def _block_entry(key: BlockCount) -> Entry:
    place, target = "" if key.block is None else f"block {key.block}", ""
    if key.successor is not None:
        target = f"block {key.successor}"
    if key.offset is not None:
        place, target = f"{place} at {key.offset:#x}", key.callee or "[unknown]"
        target += f" entry {key.entry}" * bool(key.entry)
    return Entry(_BLOCK_KINDS.get(key.kind, Kind.EDGE), key.function, place, target)


def _add_taken(table: Table, entry: Entry, taken: Taken) -> None:
    table[entry] = taken.times
    if taken.mispredicted:
        table[entry._replace(kind=Kind.MISPREDICTS)] = taken.mispredicted


def _properties(**flags: bool) -> Table:
    return {property_entry(name): 1 for name, is_set in flags.items() if is_set}
