"""A lazy reader of the little DWARF that a profile needs: functions, inlining and lines.

Nothing is decoded until an address asks for it: first the unit that holds the address, then the
one function, and the line sequence up to that address.
"""
