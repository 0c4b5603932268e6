"""Asking a node's HTTP port, past any proxy that the environment names."""

import contextlib
import http.client


def fetch(port, path, method="GET", host="127.0.0.1", **more):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=20)) as connection:
        connection.request(method, path, **more)
        response = connection.getresponse()
        return response.status, response.read().decode()
