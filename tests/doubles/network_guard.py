"""Run as `sitecustomize`: stops and logs every look-up or connection that would leave loopback."""

import os
import socket
import sys

LOCAL = ("localhost", "127.", "::1", "0.0.0.0", socket.gethostname())


def log(line):
    with open(os.environ["NETWORK_LOG"], "a") as file:
        print(line, file=file)


def guard(event, details):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = details[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(details[1], tuple):
        host = details[1][0]
    else:
        return
    if host and not host.startswith(LOCAL):
        log(f"stopped {host}")
        raise ConnectionRefusedError(host)


sys.addaudithook(guard)
log(f"guarding {sys.orig_argv[:3]}")
