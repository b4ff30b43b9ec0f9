"""Stands in for a converter: `client.py SOCKET KIND ARGUMENT...` has server.py run it."""

# Importing `socket` would take longer than all the rest.
import _socket
import marshal
import os
import sys

if __name__ == "__main__":
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(sys.argv[1])
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    connection.sendall(marshal.dumps((sys.argv[2], sys.argv[3:], os.getcwd())))  # noqa: PTH109
    # With no answer, the converter was killed.
    os._exit((connection.recv(1) or b"\x89")[0])
