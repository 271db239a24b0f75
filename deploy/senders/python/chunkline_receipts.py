"""Waits for the receipts of files that chunkline_sender.Sender has sent."""

import json
import time
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

REMEMBERED = 100_000  # generations whose receipts are kept for later calls
TYPE_PREFIX = "chunkline.file."
ENDINGS = ("published", "restored", "superseded", "failed", "rejected", "skipped")


@dataclass(frozen=True)
class Receipt:
    """How a generation has ended at the site of one consumer group."""

    group: str
    outcome: str  # one of ENDINGS
    url: str
    reason: str
    kept: str  # the name under which a superseded generation has arrived all the same

    @property
    def arrived(self) -> bool:
        return self.outcome in ("published", "restored") or bool(self.kept)


class NotPublishedError(Exception):
    """A site has answered that it does not have the file."""

    def __init__(self, receipt: Receipt) -> None:
        super().__init__(f"{receipt.outcome} at group {receipt.group}: {receipt.reason}")
        self.receipt = receipt


class Receipts:
    """Serves one thread. Make it before the files are sent, since it reads only the events that follow."""

    def __init__(self, consumer: Consumer, topic: str, key_id: str = "") -> None:
        """topic is the events topic. The consumer is given its partitions, and must serve nothing else.

        key_id is that of the sender's Signer, if it has one, so that a rejection of its key counts.
        """
        self._consumer, self._key_id = consumer, key_id
        self._receipts: OrderedDict[str, dict[str, Receipt]] = OrderedDict()
        topics = consumer.list_topics(timeout=60).topics  # asking for a missing topic by name may create it
        if topic not in topics:
            reason = f"the topic {topic!r} does not exist, or this client may not describe it"
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, reason))
        ends = []
        for number in topics[topic].partitions:
            if not (offsets := consumer.get_watermark_offsets(TopicPartition(topic, number), timeout=60)):
                raise TimeoutError(f"Kafka does not say where partition {number} of {topic!r} ends")
            ends.append(TopicPartition(topic, number, offsets[1]))
        consumer.assign(ends)

    def wait(self, file_id: str, timeout: float, groups: Collection[str] = ()) -> Receipt:
        """Returns a receipt once the file has arrived, or raises NotPublishedError or TimeoutError.

        Without groups, the first site that does not leave the file out decides. Otherwise each of them must
        have the file or leave it out, and one at least must have it.
        """
        groups = [groups] if isinstance(groups, str) else groups
        deadline = time.monotonic() + timeout
        while not (receipt := _decide(answers := self._receipts.get(file_id, {}), groups)):
            if (left := deadline - time.monotonic()) <= 0:
                missing = ", ".join(f"group {g}" for g in groups if g not in answers) or "any site that takes it"
                raise TimeoutError(f"no receipt for {file_id} from {missing}")
            self._read(min(left, 1))
        if not receipt.arrived:
            raise NotPublishedError(receipt)
        return receipt

    def _read(self, timeout: float) -> None:
        if not (message := self._consumer.poll(timeout)):
            return
        if error := message.error():
            if error.code() == KafkaError._PARTITION_EOF or error.retriable():
                return
            raise KafkaException(error)
        try:
            event = json.loads(message.value() or b"")
            data, outcome = event["data"], event["type"].removeprefix(TYPE_PREFIX)
            group, file_id, key = event["source"].removeprefix("chunkline/"), str(data["id"]), data.get("key", "")
            receipt = Receipt(group, outcome, data.get("url", ""), data.get("reason", ""), data.get("kept", ""))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return  # whoever may write to the topic can put anything there
        # Anyone can have a record refused that names this generation, by signing it with another key.
        if outcome not in ENDINGS or (key != self._key_id if key else outcome == "rejected"):
            return
        answers = self._receipts.setdefault(file_id, {})
        if group not in answers or not answers[group].arrived:
            answers[group] = receipt
        if len(self._receipts) > REMEMBERED:
            self._receipts.popitem(last=False)


def _decide(answers: dict[str, Receipt], groups: Collection[str]) -> Receipt | None:
    """Returns the receipt that decides, or None while more are needed."""
    counted = [r for r in answers.values() if not groups or r.group in groups]
    taken = [r for r in counted if r.outcome != "skipped"]
    if not groups:
        return taken[0] if taken else None
    if failures := [r for r in taken if not r.arrived]:
        return failures[0]
    return (taken or counted)[0] if all(g in answers for g in groups) else None
