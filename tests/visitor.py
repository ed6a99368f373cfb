"""A visitor with no browser: it speaks Streamlit's protocol to a server on loopback."""

import socket
import urllib.request
from urllib.parse import urlencode, urlsplit

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect


class Visitor:
    def __init__(self, address, host="127.0.0.1", **query):
        """`host` is only what it claims to be visiting."""
        self.address, self.query, port = address, urlencode(query), urlsplit(address).port
        connection = connect(
            f"ws://{host}:{port}/_stcore/stream",
            sock=socket.create_connection(("127.0.0.1", port)),
            subprotocols=["streamlit"],
            max_size=None,
            ping_interval=None,
        )
        self.socket, self.elements, self.page = connection.__enter__(), [], ""

    def run(self, **sliders):
        """Move these sliders, named by the end of their keys, and wait for the whole page."""
        message = BackMsg()
        message.rerun_script.query_string = self.query
        message.rerun_script.page_script_hash = self.page
        for key, value in sliders.items():
            (slider,) = (each for each in self.all("slider") if each.id.endswith(key))
            message.rerun_script.widget_states.widgets.add(
                id=slider.id
            ).double_array_value.data.append(value)
        self.socket.send(message.SerializeToString())
        while True:
            answer = ForwardMsg.FromString(self.socket.recv(timeout=600))
            kind = answer.WhichOneof("type")
            if kind == "new_session":
                self.run_before, self.elements = self.elements, []
            elif kind == "navigation":
                self.page = answer.navigation.page_script_hash
            elif kind == "page_info_changed":
                self.query = answer.page_info_changed.query_string
            elif kind == "delta":
                self.elements.append(answer.delta.new_element)
            elif (
                kind == "script_finished" and answer.script_finished == answer.FINISHED_SUCCESSFULLY
            ):
                return self

    def all(self, kind):
        return [getattr(each, kind) for each in self.elements if each.WhichOneof("type") == kind]

    @property
    def errors(self):
        alerts = [each.body for each in self.all("alert") if each.format == each.ERROR]
        return alerts + [each.message for each in self.all("exception")]

    def picture(self, position):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.address + self.all("imgs")[position].imgs[0].url) as response:
            return response.read()
