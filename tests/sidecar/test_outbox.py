"""What a sidecar sends while nobody answers."""

from tunefork_sidecar import wire
from tunefork_sidecar.outbox import Outbox


class Sender:
    def __init__(self):
        self.now, self.outbox = 0, Outbox(lambda: self.now)

    def sent(self):
        return [message.seq for batch in iter(self.outbox.take, None) for message in wire.decode_messages(batch)]

    def report_for(self, seconds):
        sent = []
        for self.now in range(1, seconds + 1):
            self.outbox.add(wire.Report(0, self.now, 0, self.now, {"loss": 1}))
            sent += self.sent()
        return sent


def test_an_hour_with_no_operator_puts_each_report_in_the_inbox_about_once():
    sent = Sender().report_for(3600)
    assert set(sent) == set(range(1, 3601))
    assert len(sent) < 3620


def test_once_the_oldest_is_answered_the_rest_follow_in_case_they_were_lost():
    sender = Sender()
    sender.report_for(10)
    sender.outbox.acknowledge(wire.Reply(0, ack=1))
    assert sender.sent() == list(range(2, 11))
    sender.outbox.acknowledge(wire.Reply(0, ack=5))
    assert sender.sent() == []
