import json
import subprocess
import threading
from contextlib import contextmanager

from tests.servers import running
from tests.support import program, wait_for


@contextmanager
def broker(port, config=None):
    """Mosquitto, and a list of the (topic, payload) that pass through it."""
    messages = []
    subscribe = (program("mosquitto_sub"), "-h", "127.0.0.1", "-p", port, "-t", "#", "-F", "%j")
    with (
        running(program("mosquitto"), *(("-c", config) if config else ("-p", port)), port=port),
        running(*subscribe, stdout=subprocess.PIPE) as subscriber,
    ):
        lines = map(json.loads, subscriber.stdout)
        pairs = ((line["topic"], line["payload"]) for line in lines)
        threading.Thread(target=lambda: [messages.append(p) for p in pairs], daemon=True).start()
        publish = (program("mosquitto_pub"), *subscribe[1:5], "-t", "hello", "-m", "subscriber")
        wait_for(lambda: subprocess.run(list(map(str, publish))) and messages)
        yield messages


def payloads(messages, ending):
    return [payload for topic, payload in messages if topic.endswith(ending)]
