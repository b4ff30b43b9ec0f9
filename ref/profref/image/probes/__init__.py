"""Pseudo probes: the markers that `-fpseudo-probe-for-profiling` leaves for blocks and calls."""

from profref.image.probes.lookup import Probes, has_probes
from profref.image.probes.tree import Probe, ProbeKind, ProbeNode, ProbeTable

__all__ = ["Probe", "ProbeKind", "ProbeNode", "ProbeTable", "Probes", "has_probes"]
