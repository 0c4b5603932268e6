"""memcached's binary protocol, as far as the tests need it."""

import struct
from typing import NamedTuple

HEADER = struct.Struct(">BBHBBHIIQ")
GET, SET, ADD, REPLACE, DELETE, INCR, DECR, QUIT, FLUSH, GETQ, NOOP, VERSION = range(12)
GETK, GETKQ, APPEND, PREPEND, STAT, SETQ, ADDQ, REPLACEQ, DELETEQ, INCRQ, DECRQ = range(12, 23)
FLUSHQ, APPENDQ, PREPENDQ = range(24, 27)
TOUCH, GAT, GATQ = range(28, 31)
GATK, GATKQ = 0x23, 0x24


class Reply(NamedTuple):
    opcode: int
    status: int
    opaque: int
    token: int
    extras: bytes
    key: bytes
    value: bytes


def packet(opcode, key=b"", value=b"", extras=b"", token=0, opaque=0):
    size = len(extras) + len(key) + len(value)
    header = HEADER.pack(0x80, opcode, len(key), len(extras), 0, 0, size, opaque, token)
    return header + extras + key + value


def reply(client):
    magic, opcode, keys, extras, _, status, size, opaque, token = HEADER.unpack(client.read(24))
    assert magic == 0x81
    body = client.read(size)
    parts = body[:extras], body[extras : extras + keys], body[extras + keys :]
    return Reply(opcode, status, opaque, token, *parts)


def ask(client, *request, **fields):
    client.send(packet(*request, **fields))
    return reply(client)
