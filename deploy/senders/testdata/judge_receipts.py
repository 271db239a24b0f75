"""Runs the jobs of judgesReceipts in deploy/testing/system, which describes its arguments and output."""

import sys
from pathlib import Path
from typing import cast
from unittest.mock import Mock

from chunkline_receipts import NotPublishedError, Receipts
from confluent_kafka import Consumer

events, key_id, *jobs = sys.argv[1:]
consumer = Mock(spec=Consumer)
consumer.list_topics.return_value.topics = {"events": Mock(partitions=[0])}
consumer.get_watermark_offsets.return_value = (0, 0)
consumer.poll.side_effect = [
    Mock(error=Mock(return_value=None), value=Mock(return_value=line))
    for line in Path(events).read_bytes().splitlines()
]
receipts = Receipts(cast(Consumer, consumer), "events", key_id)
receipts.wait("end", 60)
for job in jobs:
    file_id, *groups = job.split(" ")
    try:
        receipt = receipts.wait(file_id, 0, groups)
        print("arrived", receipt.outcome, receipt.kept)
    except NotPublishedError as failure:
        print("failed", failure)
    except TimeoutError:
        print("undecided")
