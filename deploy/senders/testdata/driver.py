"""Runs the jobs of deploy/systemtest/foreign_test.go, which describes its arguments and output."""

import io
import sys
from datetime import datetime, timedelta, timezone
from urllib.parse import unquote_plus

from chunkline_sender import Sender
from confluent_kafka import KafkaException, Producer


class Trickle(io.FileIO):
    """Gives less than it is asked for, as a socket does."""

    def read(self, size):
        piece = super().read((size + 1) // 2)
        if not piece and breaks == "true":
            raise OSError("the stream broke")
        return piece


def clock():
    return datetime.now(timezone.utc) + timedelta(seconds=int(skew))


brokers, topic, *jobs = sys.argv[1:]
producer, senders = Producer({"bootstrap.servers": brokers, "enable.idempotence": True}), {}
for job in jobs:
    path, file, chunk_size, breaks, skew, size_hint = job.split(" ")
    sender = senders.setdefault(chunk_size, Sender(producer, topic, int(chunk_size), clock))
    try:
        with Trickle(file) as content:
            print("sent", sender.send(unquote_plus(path), content, int(size_hint)))
    except (OSError, ValueError, KafkaException) as failure:
        print("failed", ascii(failure))
