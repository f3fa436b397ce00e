"""`agent.py MODEL PORT`: paho-mqtt and ONNX Runtime judge each message with an autoencoder, and publish alarms."""

import json
import socket
import sys
from operator import itemgetter

import numpy as np
import onnxruntime as ort
from paho.mqtt.client import Client, MQTTMessage


def main(model: str, port: str) -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = ort.InferenceSession(model, options)
    manifest = json.loads(session.get_modelmeta().custom_metadata_map["levee.manifest"])
    values = itemgetter(*(signal["name"] for signal in manifest["signals"]))
    threshold = next(iter(manifest["checks"][0]["evidence"].values()))["threshold"]
    # A threshold can be the very error of a training row, and the two runtimes round that differently.
    threshold *= 1.0001
    is_open = False

    def judge(client: Client, _: object, message: MQTTMessage) -> None:
        nonlocal is_open
        frame = json.loads(message.payload)
        error = session.run(["checks"], {"input": np.array([values(frame)], np.float32)})[0].item()
        if (error > threshold) != is_open:
            is_open = not is_open
            event = {"state": "raised" if is_open else "cleared", "time": frame["time"], "score": error / threshold}
            client.publish("levee/bench/plant/alarm", json.dumps(event), qos=1)

    client = Client()
    client.on_message = judge
    client.on_connect = lambda *_: client.subscribe("plant", qos=1)
    client.on_subscribe = lambda *_: client.publish("levee/bench/status", "online", qos=1)
    client.connect("127.0.0.1", int(port))
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
