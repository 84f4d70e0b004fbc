"""Simulated agents, which speak the uplink's protocol to a real collector."""

import http.client
import json
import random
import socket
import threading

from support import fleet
from support.snapshots import SECOND, encode


class Node:
    """A test moves it one step at a time, or lets serve() answer everything."""

    def __init__(self, collector, host, addresses=(), **labels):
        self.collector, self.host = collector, host
        self.identity = {
            "session": random.randrange(1, 2**53),
            "labels": {"host": host, **labels},
            "addresses": list(addresses),
        }
        self.taken, self.orders, self.thread = [], [], None
        self.connection, self.number, self.reply = None, 0, None
        self.move_to(collector)
        self.poll(wait=0)

    def move_to(self, collector):
        """As a load balancer would have it."""
        if self.connection:
            self.connection.close()
        self.collector = collector
        self.connection = http.client.HTTPConnection("127.0.0.1", collector.port, timeout=60)

    def begin_poll(self, wait=50 * SECOND):
        self.number += 1
        state = {"number": self.number, "wait": wait, "taken": self.taken}
        body = json.dumps(self.identity | state)
        self.connection.request("POST", "/api/v1/uplink/poll", body)

    def end_poll(self):
        reply = self.connection.getresponse()
        if reply.status != 200:
            raise ConnectionError(reply.read())
        self.reply = json.load(reply)
        orders = self.reply["orders"]
        self.taken = self.taken[-500:] + [order["id"] for order in orders]
        self.orders += orders
        return orders

    def poll(self, **options):
        self.begin_poll(**options)
        return self.end_poll()

    def snapshot(self, **more):
        """One sample, in a function that is named after the host."""
        return fleet.simple(name=self.host, host=self.host, kind=1, **more)

    def answer(self, order, data=None, **parameters):
        data = encode(self.snapshot()) if data is None else data
        ids = {"session": self.identity["session"], "order": order["id"]}
        return self.collector.request("/api/v1/uplink/answer", data, **ids, **parameters).status

    def serve(self):
        def run():
            try:
                while True:
                    for order in self.poll():
                        self.answer(order)
            except (OSError, http.client.HTTPException):
                self.connection.close()

        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()
        return self

    def hang_up(self):
        self.begin_poll()
        self.connection.sock.shutdown(socket.SHUT_RDWR)
        self.connection.close()


def functions(snapshot):
    return sorted(sample.names[-1] for sample in snapshot.samples)
