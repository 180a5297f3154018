"""Run a script in fork_server.py. The arguments are the server's socket, the script and its own."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    address, *arguments = sys.argv[1:]
    job = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps(job).encode() + b"\n")
        status = connection.recv(16)
    sys.exit(int(status) if status else "The script ended without an exit status.")
