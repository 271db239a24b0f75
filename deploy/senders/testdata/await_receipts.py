"""Runs the jobs of awaitsReceipts in deploy/testing/system, which describes its arguments and output."""

import io
import sys

from chunkline_receipts import NotPublishedError, Receipts
from chunkline_sender import Sender
from confluent_kafka import Consumer, Producer

brokers, topic, source, *jobs = sys.argv[1:]
sender = Sender(Producer({"bootstrap.servers": brokers}), topic, source=source)
consumer = Consumer({"bootstrap.servers": brokers, "group.id": "unused", "enable.auto.commit": False})
receipts = Receipts(consumer, f"{topic}.events")
sent = []
for job in jobs:
    path, name, seconds, *groups = job.split(" ")
    try:
        sent.append((sender.send(path, io.BytesIO(b"content"), meta={name: 'a "é", {b}'}), int(seconds), groups))
    except ValueError as failure:
        print("refused", ascii(failure))
for file_id, timeout, groups in reversed(sent):
    try:
        print("arrived", receipts.wait(file_id, timeout, groups).url)
    except (NotPublishedError, TimeoutError) as failure:
        print("failed", failure)
