"""Runs the jobs of deploy/testing/system/foreign_test.go, which describes its arguments and output."""

import os
import sys
from datetime import UTC, datetime, timedelta
from typing import BinaryIO
from urllib.parse import unquote_plus

from chunkline_sender import Sender
from chunkline_signer import Signer
from confluent_kafka import KafkaException, Producer


class Trickle:
    """Gives less than it is asked for, as a socket does."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int, /) -> bytes:
        piece = self._file.read((size + 1) // 2)
        if not piece and breaks == "true":
            raise OSError("the stream broke")
        return piece


def clock() -> datetime:
    return datetime.now(UTC) + timedelta(seconds=int(skew))


brokers, topic, *jobs = sys.argv[1:]
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
signer = Signer.read(f"{pair}.key", os.environ["SIGN_AUDIENCE"]) if (pair := os.environ.get("SIGN_KEY")) else None
senders: dict[str, Sender] = {}
for job in jobs:
    path, file, chunk_size, breaks, skew, size_hint = job.split(" ")
    sender = senders.setdefault(chunk_size, Sender(producer, topic, int(chunk_size), clock, signer))
    try:
        with open(file, "rb") as content:
            print("sent", sender.send(unquote_plus(path), Trickle(content), int(size_hint)))
    except (OSError, ValueError, KafkaException) as failure:
        print("failed", ascii(failure))
